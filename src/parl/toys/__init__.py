"""Small invented worlds, in which the tiny starter models learn within minutes."""
