"""Sampling in this process, with continuous batching over a paged cache."""
