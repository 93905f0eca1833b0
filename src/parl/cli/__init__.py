"""The `parl` command: arguments and display only.

Heavy imports wait until the arguments and settings have been checked.
"""

from parl.cli import classic, routing, studying, training, using  # noqa: F401  (their commands)
from parl.cli.app import main

__all__ = ["main"]
