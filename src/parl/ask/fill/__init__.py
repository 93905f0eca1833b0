"""`parl run --fill`: asking for a sheet's blank cells, and keeping a filled copy up to date."""
