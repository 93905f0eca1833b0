"""WideSeek-R1: the loss is averaged within each agent, then over an episode's agents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from parl.method.reward import Reward
from parl.runs.settings import Section
from parl.tasks.family import Task
from parl.train.algorithm import Credit, SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings


class SignalSettings(Section, frozen=True):
    average: Literal["tokens", "agents"] = Field(
        default="tokens",
        description="`tokens` averages the loss over all tokens. `agents` averages within each "
        "agent first, so that a short episode weighs as much as a long one (WideSeek-R1).",
    )


class AverageByAgent(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.signal.average == "agents"

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        credits = super().credit(task, rewards, advantages)
        for agents in (list(credit.learning()) for credit in credits):
            for own in agents:
                tokens = sum(len(turn.sampled_ids) for turn in own.agent.turns if turn.trainable)
                own.weight = 1 / len(agents) / max(tokens, 1)
        return credits
