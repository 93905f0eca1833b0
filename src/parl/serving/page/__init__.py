"""The page in which an analyst builds and checks tables."""
