"""A trained swarm outside its run: the export, answering from it, and the HTTP server."""
