"""The `parl` command: arguments and display only."""

from parl.cli.commands import main

__all__ = ["main"]
