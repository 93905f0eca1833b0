"""Ways to learn more from a group than its episodes' rewards say. The `signal` settings pick."""
