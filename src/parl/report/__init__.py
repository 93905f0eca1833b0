"""Run folders and traces in, one HTML file out; and the parts that the server's page shares."""
