"""The settings of paid calls."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat

CacheMode = Literal["off", "on", "replay"]


class PaidToolSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    price: NonNegativeFloat = 0.0
    rate: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    rate_seconds: PositiveFloat = 1.0
    cache: CacheMode = "off"


class SpendingSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    cap: NonNegativeFloat = 0.0
    cache_folder: str = ""
