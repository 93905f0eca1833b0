"""Studies: arms × seeds, trained and evaluated alike, and compared in tables."""
