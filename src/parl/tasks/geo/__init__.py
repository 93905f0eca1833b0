"""Questions about real cities, answered with one look-up a turn."""

from parl.tasks.geo.family import geo

__all__ = ["geo"]
