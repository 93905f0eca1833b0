"""Reading users' text, tables and records, however they were saved."""
