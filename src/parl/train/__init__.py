"""Training: the RL loop and its learners, the warm start, and both on a cluster."""
