"""Questions about real cities, answered with one look-up a turn."""

from parl.tasks.geo.borders import geo_borders
from parl.tasks.geo.fallible import geo_fallible
from parl.tasks.geo.family import geo
from parl.tasks.geo.parcels import geo_parcels
from parl.tasks.geo.register import geo_register
from parl.tasks.geo.variants import geo_for_pretrained, geo_overlapping, geo_wide
from parl.tasks.geo.workers import geo_workers

__all__ = [
    "geo",
    "geo_borders",
    "geo_fallible",
    "geo_for_pretrained",
    "geo_overlapping",
    "geo_parcels",
    "geo_register",
    "geo_wide",
    "geo_workers",
]
