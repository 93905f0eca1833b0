"""Questions about real cities, answered with one look-up a turn."""

from parl.tasks.geo.borders import geo_borders
from parl.tasks.geo.fallible import geo_fallible
from parl.tasks.geo.family import geo
from parl.tasks.geo.variants import geo_for_pretrained, geo_overlapping, geo_wide

__all__ = [
    "geo",
    "geo_borders",
    "geo_fallible",
    "geo_for_pretrained",
    "geo_overlapping",
    "geo_wide",
]
