"""The settings of paid calls."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl.runs.settings import Section
from parl.traits import Trait

CacheMode = Literal["off", "on", "replay"]


class PaidToolSettings(Section, frozen=True):
    price: Annotated[NonNegativeFloat, Trait.EXPORTED] = Field(
        default=0.0, description="The price of a call, in any currency. Cached calls are free."
    )
    rate: Annotated[int, Field(ge=0, le=1_000_000), Trait.EXPORTED] = Field(
        default=0, description="The most calls in any window of `rate_seconds`. 0 is no limit."
    )
    rate_seconds: Annotated[PositiveFloat, Trait.EXPORTED] = Field(
        default=1.0, description="The length of that window."
    )
    cache: CacheMode = Field(
        default="off",
        description="`on` reads and writes a cache of the tool's results, `replay` only reads it, "
        "and `off` has none.",
    )


class SpendingSettings(Section, frozen=True):
    cap: Annotated[NonNegativeFloat, Trait.EXPORTED] = Field(
        default=0.0, description="The most that may be spent. 0 is no limit."
    )
    cache_folder: Annotated[str, Trait.FOLDER] = Field(
        default="", description="Where replies and verdicts are cached."
    )
