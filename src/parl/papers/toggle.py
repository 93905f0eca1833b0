"""Toggle, from Kimi K2.5: in every other phase, an episode that is too long earns nothing."""

from __future__ import annotations

from dataclasses import replace
from statistics import fmean, quantiles
from typing import TYPE_CHECKING, Literal

from pydantic import Field, NonNegativeInt

from parl.episode import Episode
from parl.method import reward
from parl.rollout.groups import Group
from parl.runs.settings import Section
from parl.train.algorithm import SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings


class ToggleSettings(Section, frozen=True):
    period: NonNegativeInt = Field(
        default=0,
        description="Updates in each of Toggle's phases, of which every other one limits an "
        "episode's length. 0 turns Toggle off.",
    )
    threshold: float = Field(
        default=0.5, ge=0, le=1, description="The group's mean score from which the limit applies."
    )
    percentile: int = Field(
        default=50,
        gt=0,
        lt=100,
        description="The percentile of correct lengths that becomes the limit.",
    )
    length: Literal["total_tokens", "critical_tokens", "critical_steps"] = Field(
        default="total_tokens", description="How Toggle measures an episode's length."
    )


class RewardSettings(reward.RewardSettings, frozen=True):
    toggle: ToggleSettings = ToggleSettings()


class Toggle(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return bool(settings.reward.toggle.period)

    def rewards(self, group: Group, progress: float, update: int) -> list[reward.Reward]:
        """A task's limit is fixed by its first group with a success."""
        rewards, toggle = super().rewards(group, progress, update), self.settings.reward.toggle
        episodes = [earned.episode for earned in rewards]
        limits, task = self.state.setdefault("lengths", {}), group[0].task_id

        def length(episode: Episode) -> int:
            return int(getattr(episode.orchestrator, toggle.length))

        right = list(map(length, filter(self.settings.reward.is_correct, episodes)))
        if right and task not in limits:
            cuts = quantiles(right * 2 if len(right) == 1 else right, n=100, method="inclusive")
            limits[task] = cuts[toggle.percentile - 1]
        is_limited = (
            (update - 1) // toggle.period % 2 == 0
            and task in limits
            and fmean(episode.score or 0.0 for episode in episodes) >= toggle.threshold
        )
        if not is_limited:
            return rewards
        return [replace(one, counts=length(one.episode) <= limits[task]) for one in rewards]
