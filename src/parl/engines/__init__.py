"""Who produces tokens, and how conversations become tokens."""
