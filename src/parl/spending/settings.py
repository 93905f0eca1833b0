"""The settings of paid calls."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl.runs.settings import Section
from parl.traits import Trait

CacheMode = Literal["off", "on", "replay"]


class PaidToolSettings(Section, frozen=True):
    price: Annotated[NonNegativeFloat, Trait.EXPORTED] = 0.0
    rate: Annotated[int, Field(ge=0, le=1_000_000), Trait.EXPORTED] = 0
    rate_seconds: Annotated[PositiveFloat, Trait.EXPORTED] = 1.0
    cache: CacheMode = "off"


class SpendingSettings(Section, frozen=True):
    cap: Annotated[NonNegativeFloat, Trait.EXPORTED] = 0.0
    cache_folder: Annotated[str, Trait.FOLDER] = ""
