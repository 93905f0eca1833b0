"""The token-level clipped policy loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeFloat

if TYPE_CHECKING:
    from torch import Tensor

# Far outside any clip range, and small enough that its exponential stays finite.
_MAX_LOG_RATIO = 20.0


class LossSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    clipping: Literal["token", "ppo"] = "token"
    ratio_min: Annotated[float, Field(gt=0, lt=1)] = 0.8
    ratio_max: Annotated[float, Field(gt=1)] = 1.25
    drift_penalty: NonNegativeFloat = 0.01
    anchor: NonNegativeFloat = 0.0  # the weight of a KL penalty to the starting model


def token_losses(
    logprobs: Tensor, sampler_logprobs: Tensor, advantages: Tensor, settings: LossSettings
) -> tuple[Tensor, Tensor]:
    """Each sampled token's loss, and whether clipping took away its policy gradient.

    With q = π/π_sampler the loss is τ·(log q)² − clip(q, α, β)·A. PPO's clipping differs in that
    it keeps the gradient which leads q back into range.
    """
    log_ratio = logprobs - sampler_logprobs
    ratio = log_ratio.clamp(max=_MAX_LOG_RATIO).exp()
    bounded = ratio.clamp(settings.ratio_min, settings.ratio_max)
    clipped = bounded != ratio
    if settings.clipping == "ppo":
        clipped &= bounded * advantages < ratio * advantages
    objective = bounded.where(clipped, ratio) * advantages
    return settings.drift_penalty * log_ratio.square() - objective, clipped
