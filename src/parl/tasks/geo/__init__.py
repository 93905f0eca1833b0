"""Questions about real cities, answered with one look-up a turn."""

from parl.tasks.geo.family import geo, geo_for_pretrained

__all__ = ["geo", "geo_for_pretrained"]
