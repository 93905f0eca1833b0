"""Conversations as token ids, under a model's own chat template."""
