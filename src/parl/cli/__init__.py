"""The `parl` command: arguments and display only.

Heavy imports wait until the arguments and settings have been checked.
"""

from importlib import import_module

from parl.cli.app import main

__all__ = ["main"]

# Each adds its commands, and `--help` lists them in this order.
_MODULES = "making training adapting asking reporting serving scoring studying classic routing"
for _module in _MODULES.split():
    import_module(f"parl.cli.{_module}")
