"""Training a program that someone else wrote, through the requests that it sends."""
