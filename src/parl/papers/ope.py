"""OPE: the orchestrator and the sub-agents take turns to learn, each frozen meanwhile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field, NonNegativeInt

from parl.rollout.groups import RolloutRequest
from parl.runs.settings import Section
from parl.swarm.loop import AgentLoop
from parl.tasks.family import Task
from parl.train.algorithm import Setup, SwarmAlgorithm, check_one_process

if TYPE_CHECKING:
    from parl.config.settings import Settings
    from parl.models.language_model import LanguageModel
    from parl.train.learners import PolicyLearner

_FOLDER = "subagent"  # in each checkpoint


class SignalSettings(Section, frozen=True):
    subagent_rounds: NonNegativeInt = Field(
        default=0,
        description="If not 0, the orchestrator and the sub-agents take turns to learn, each for "
        "so many updates (OPE).",
    )

    def trained_subagents(self, checkpoint: Path) -> str:
        """Their model, if they learned."""
        return str((checkpoint / _FOLDER).resolve()) if self.subagent_rounds else ""


class Rounds(SwarmAlgorithm):
    def __init__(self, setup: Setup) -> None:
        from parl.train.learners import ClippedPolicyGradient

        super().__init__(setup)
        self._subagent_learner = ClippedPolicyGradient.of_run(setup.settings, setup.engines)

    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return bool(settings.signal.subagent_rounds)

    @classmethod
    def check(cls, settings: Settings) -> None:
        check_one_process(settings, "signal.subagent_rounds")
        if settings.names_subagents or settings.agent_workers or settings.train.policy == "single":
            raise ValueError(
                "signal.subagent_rounds trains a copy of the starting model as the sub-agents, "
                "so it needs a swarm that names no others"
            )

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        requests = super().requests(tasks, seed, update)
        if not self._trains_subagents(update):
            return requests
        return [request.changing(_with_subagents_learning) for request in requests]

    def learner_at(self, update: int) -> PolicyLearner:
        is_theirs = self._trains_subagents(update)
        return self._subagent_learner if is_theirs else super().learner_at(update)

    def subagent_model(self) -> LanguageModel:
        return self._subagent_learner.model

    def save_checkpoint(self, directory: Path) -> None:
        super().save_checkpoint(directory)
        self._subagent_learner.save_checkpoint(directory / _FOLDER)

    def load_checkpoint(self, directory: Path) -> None:
        super().load_checkpoint(directory)
        self._subagent_learner.load_checkpoint(directory / _FOLDER)

    def _trains_subagents(self, update: int) -> bool:
        """The orchestrator has the first round."""
        return bool((update - 1) // self.settings.signal.subagent_rounds % 2)


def _with_subagents_learning(swarm: AgentLoop) -> AgentLoop:
    """The frozen orchestrator still samples, or it might never delegate."""
    top, subagent = swarm.orchestrator, swarm.subagent
    assert subagent
    learning = replace(subagent, temperature=top.temperature, trainable=True)
    return replace(swarm, orchestrator=replace(top, trainable=False), subagent=learning)
