"""DLER: advantages are divided by their deviation over the whole update."""

from __future__ import annotations

from typing import TYPE_CHECKING

from parl.method.advantages import deviation
from parl.train.algorithm import SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings


class Whitening(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.reward.advantage == "dler"

    def across_groups(self, advantages: list[list[float]]) -> list[list[float]]:
        """Over the untied groups together, whose mean is 0 already."""
        groups = super().across_groups(advantages)
        scale = deviation([value for group in groups if any(group) for value in group])
        return [[value / scale for value in group] for group in groups]
