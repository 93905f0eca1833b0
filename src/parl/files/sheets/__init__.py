"""A user's own sheet: finding its tables, and writing cells into a copy that loses nothing."""
