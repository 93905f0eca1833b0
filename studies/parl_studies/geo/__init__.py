"""The `geo` questions, each changed to suit one study."""

from parl_studies.geo.borders import geo_borders
from parl_studies.geo.fallible import geo_fallible
from parl_studies.geo.parcels import geo_parcels
from parl_studies.geo.register import geo_register
from parl_studies.geo.variants import geo_for_pretrained, geo_overlapping, geo_wide
from parl_studies.geo.workers import geo_workers

__all__ = [
    "geo_borders",
    "geo_fallible",
    "geo_for_pretrained",
    "geo_overlapping",
    "geo_parcels",
    "geo_register",
    "geo_wide",
    "geo_workers",
]
