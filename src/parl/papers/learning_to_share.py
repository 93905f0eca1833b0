"""Learning to Share (arXiv 2602.05965): a gate, trained by REINFORCE, admits sub-agents' results
to their shared memory."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Literal
from zlib import crc32

from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl.episode import Call, Episode
from parl.rollout.groups import Group, RolloutRequest
from parl.runs.checkpoints import damaged
from parl.runs.settings import Section
from parl.swarm.memory import MemoryGate
from parl.tasks.family import Task
from parl.train.algorithm import Setup, SwarmAlgorithm
from parl.traits import Trait

if TYPE_CHECKING:
    from torch import Tensor

    from parl.config.settings import Settings

_BUCKETS = 1 << 14
_GATE_FILE = "gate.safetensors"
_WORD = re.compile(r"\w+")
_MOST_WORDS = 16  # of one argument


class MemorySettings(Section, frozen=True):
    admit: Annotated[Literal["none", "all", "learned"], Trait.EXPORTED] = Field(
        default="none",
        description="Which tool results an episode's sub-agents share with each other: `none`, "
        "`all`, or those that a `learned` gate admits (Learning to Share).",
    )
    cost: NonNegativeFloat = Field(
        default=0.1, description="The learned gate's penalty for each result that it admits."
    )
    learning_rate: PositiveFloat = Field(
        default=20.0, description="The learned gate's learning rate."
    )

    @property
    def checkpoint_files(self) -> list[str]:
        return [_GATE_FILE] if self.admit == "learned" else []

    def trained_gate(self, checkpoint: Path) -> MemoryGate | None:
        if self.admit != "learned":
            return None
        gate = LearnedGate(self)
        gate.load_checkpoint(checkpoint)
        return gate.predict


class GatedMemory(SwarmAlgorithm):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._gate = LearnedGate(setup.settings.memory)

    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.memory.admit == "learned"

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        requests = super().requests(tasks, seed, update)
        return [replace(request, gate=self._gate.sample) for request in requests]

    def validation_request(self, task: Task, seed: int, update: int) -> RolloutRequest:
        return replace(super().validation_request(task, seed, update), gate=self._gate.predict)

    def after_update(self, groups: Sequence[Group]) -> dict[str, float]:
        scored = [episode for group in groups for episode in group if episode.score is not None]
        return super().after_update(groups) | self._gate.learn(scored)

    def save_checkpoint(self, directory: Path) -> None:
        super().save_checkpoint(directory)
        self._gate.save_checkpoint(directory)

    def load_checkpoint(self, directory: Path) -> None:
        super().load_checkpoint(directory)
        self._gate.load_checkpoint(directory)


class LearnedGate:
    """A logistic model of a call, with a weight for each hashed feature. It starts at even odds."""

    def __init__(self, settings: MemorySettings) -> None:
        import torch

        self._weights = torch.zeros(_BUCKETS, requires_grad=True)
        self._settings = settings

    def logit(self, call: Call, turn: int) -> Tensor:
        features = [call.name, f"{call.name} turn {turn}"]
        for name, value in call.arguments.items():
            words = _WORD.findall(str(value))[:_MOST_WORDS]
            features += [f"{call.name} {name} {word}" for word in words]
        return self._weights[[crc32(feature.encode()) % _BUCKETS for feature in features]].sum()

    def predict(self, call: Call, turn: int, seed: int) -> bool:
        return bool(self.logit(call, turn) >= 0)

    def sample(self, call: Call, turn: int, seed: int) -> bool:
        return bool(Random(seed).random() < self.logit(call, turn).sigmoid())

    def learn(self, episodes: Sequence[Episode]) -> dict[str, float]:
        """An admitted note earns the episode's score if it was read, and always pays the cost.

        A refused one earns 0, and so adds nothing to the gradient.
        """
        import torch

        terms = [
            ((episode.score or 0.0) * bool(call.note.reads) - self._settings.cost)
            * torch.nn.functional.logsigmoid(self.logit(call, number))
            for episode in episodes
            for agent in episode.orchestrator.descendants
            for number, turn in enumerate(agent.turns, 1)
            for call in turn.calls
            if call.note and call.note.admitted
        ]
        if terms:
            (gradient,) = torch.autograd.grad(torch.stack(terms).mean(), self._weights)
            self._weights.detach().add_(gradient, alpha=self._settings.learning_rate)
        return {"gate_decisions": len(terms)}

    def save_checkpoint(self, directory: Path) -> None:
        from safetensors.torch import save_file

        save_file({"weights": self._weights.detach()}, directory / _GATE_FILE)

    def load_checkpoint(self, directory: Path) -> None:
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            self._weights.detach().copy_(
                load_file(directory / _GATE_FILE)["weights"].view(_BUCKETS)
            )
        except (OSError, KeyError, RuntimeError, SafetensorError) as error:
            raise damaged(directory, error) from None
