"""Questions about real cities, answered with one look-up a turn."""

from parl.toys.geo.borders import geo_borders
from parl.toys.geo.fallible import geo_fallible
from parl.toys.geo.family import geo
from parl.toys.geo.parcels import geo_parcels
from parl.toys.geo.register import geo_register
from parl.toys.geo.variants import geo_for_pretrained, geo_overlapping, geo_wide
from parl.toys.geo.workers import geo_workers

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
