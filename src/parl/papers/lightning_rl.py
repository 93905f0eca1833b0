"""LightningRL: each term of the reward is z-scored within the group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from parl.method.advantages import centred, deviation
from parl.method.reward import Reward
from parl.train.algorithm import SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings


class PerTermAdvantages(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.reward.advantage == "per-term"

    def advantages(self, rewards: Sequence[Reward]) -> list[float]:
        """The weights come after the z-scores, which would otherwise cancel them."""
        sums = [0.0] * len(rewards)
        for name in rewards[0].terms:
            values = centred([reward.counts * reward.terms[name] for reward in rewards])
            scale = rewards[0].weights[name] / deviation(values)
            sums = [total + scale * value for total, value in zip(sums, values, strict=True)]
        return sums
