"""Tasks made from a table of known facts: `parl make-tasks`."""
