"""What `parl rl` runs: a classic algorithm on a Gymnasium environment."""
