"""Asking a swarm: one question, a file of them, or the blank cells of a sheet."""
