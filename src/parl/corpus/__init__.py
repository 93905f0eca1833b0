"""Documents in, search and read tools out."""
