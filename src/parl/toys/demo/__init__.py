"""The demo's questions about real cities, in everyday wordings and with no limit on calls."""

from parl.toys.demo.family import demo

__all__ = ["demo"]
