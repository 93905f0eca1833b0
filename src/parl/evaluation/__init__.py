"""Policies side by side: on held-out tasks, and in a trial before training."""
