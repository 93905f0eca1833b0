"""PARA-GRPO (ParaVT): a reward for each structural place that is right, and random budgets."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from parl.episode import Episode, StopReason
from parl.method import reward
from parl.rollout.groups import RolloutRequest, with_budget
from parl.runs.settings import Section
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task
from parl.train.algorithm import SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings


class RewardSettings(reward.RewardSettings, frozen=True):
    structure_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of PARA-GRPO's reward for each call that parses, and for ending "
        "in an answer.",
    )

    def terms(self, out_of_reach: Container[str]) -> dict[str, reward.Term]:
        return super().terms(out_of_reach) | {"structure": r_structure}


class TrainSettings(Section, frozen=True):
    random_steps: list[PositiveInt] = Field(
        default_factory=list,
        description="A range, such as `[6, 14]`, from which each training task's budget of "
        "critical steps is drawn (PARA-GRPO).",
    )

    @model_validator(mode="after")
    def _steps_are_a_range(self) -> Self:
        steps = self.random_steps
        if steps and (len(steps) != 2 or steps[0] > steps[1]):
            raise ValueError("random_steps is the lowest and the highest budget, such as [6, 14]")
        return self


def r_structure(episode: Episode) -> float:
    places = [not call.malformed for call in episode.orchestrator.calls]
    places.append(episode.orchestrator.stop_reason is StopReason.ANSWERED)
    return sum(places) / len(places)


class RandomBudgets(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return bool(settings.train.random_steps) and settings.train.policy != "single"

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        rng, steps = Random(derive_seed(seed, "budgets")), self.settings.train.random_steps
        return [
            request.changing(partial(with_budget, critical_steps=rng.randint(*steps)))
            for request in super().requests(tasks, seed, update)
        ]
