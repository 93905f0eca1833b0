"""Task families and their scorers."""
