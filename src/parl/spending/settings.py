"""The settings of paid calls."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl.runs.settings import Section

CacheMode = Literal["off", "on", "replay"]


class PaidToolSettings(Section, frozen=True):
    price: NonNegativeFloat = 0.0
    rate: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    rate_seconds: PositiveFloat = 1.0
    cache: CacheMode = "off"


class SpendingSettings(Section, frozen=True):
    cap: NonNegativeFloat = 0.0
    cache_folder: str = ""
