"""Questions about real cities, answered with one look-up a turn."""

from parl.toys.geo.family import geo

__all__ = ["geo"]
