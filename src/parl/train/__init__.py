"""The warm start, the training loop and evaluation."""
