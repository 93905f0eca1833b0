"""Run folders and traces in, one HTML file out."""
