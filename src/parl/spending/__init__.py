"""Calls that cost money: their rate, their cache, their price and the cap on all of them."""
