"""The token-level clipped policy loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field, NonNegativeFloat

if TYPE_CHECKING:
    from torch import Tensor

# Far outside any clip range, and small enough that its exponential stays finite.
_MAX_LOG_RATIO = 20.0
_MAX_SAMPLER_WEIGHT = 2.0


class LossSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    clipping: Literal["token", "ppo"] = Field(
        default="token",
        description="With `token`, a token whose ratio is out of bounds gets no policy gradient. "
        "`ppo` keeps the gradient that leads the ratio back.",
    )
    ratio_min: float = Field(default=0.8, gt=0, lt=1, description="The lower clipping bound (α).")
    ratio_max: float = Field(default=1.25, gt=1, description="The upper clipping bound (β).")
    drift_penalty: NonNegativeFloat = Field(
        default=0.01, description="The weight of the penalty on the squared log-ratio (τ)."
    )
    anchor: NonNegativeFloat = Field(
        default=0.0,
        description="The KL coefficient: the weight of a KL penalty to the starting model.",
    )


def token_losses(
    logprobs: Tensor, old_logprobs: Tensor, advantages: Tensor, settings: LossSettings
) -> tuple[Tensor, Tensor]:
    """Each sampled token's loss, and whether clipping took away its policy gradient.

    With q = π/π_old the loss is τ·(log q)² − clip(q, α, β)·A. PPO's clipping differs in that
    it keeps the gradient which leads q back into range.
    """
    log_ratio = logprobs - old_logprobs
    ratio = log_ratio.clamp(max=_MAX_LOG_RATIO).exp()
    bounded = ratio.clamp(settings.ratio_min, settings.ratio_max)
    clipped = bounded != ratio
    if settings.clipping == "ppo":
        clipped &= bounded * advantages < ratio * advantages
    objective = bounded.where(clipped, ratio) * advantages
    return settings.drift_penalty * log_ratio.square() - objective, clipped


def sampler_weights(old_logprobs: Tensor, sampler_logprobs: Tensor) -> Tensor:
    """Truncated importance weights, for a sampler with other rounding or with older weights."""
    return (old_logprobs - sampler_logprobs).exp().clamp(max=_MAX_SAMPLER_WEIGHT)
