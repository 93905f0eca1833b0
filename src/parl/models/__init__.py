"""Loading a model, and running it over sequences and prefix trees."""
