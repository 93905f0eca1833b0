"""The `parl` command: arguments and display only.

Heavy imports wait until the arguments and settings have been checked.
"""

# Each adds its commands.
from parl.cli import classic, reporting, routing, serving, studying, training, using  # noqa: F401
from parl.cli.app import main

__all__ = ["main"]
