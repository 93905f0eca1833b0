"""The learned gate on the shared memory: a logistic model of a call, trained by REINFORCE."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random
from zlib import crc32

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from parl.config.settings import MemorySettings
from parl.core import Algorithm, Model
from parl.episode import Call, Episode
from parl.runs.checkpoints import damaged

_BUCKETS = 1 << 14
GATE_FILE = "gate.safetensors"
_WORD = re.compile(r"\w+")
_MOST_WORDS = 16  # of one argument


class GateModel(Model):
    """A weight for each hashed feature. It starts by admitting with even odds."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = torch.nn.Parameter(torch.zeros(_BUCKETS))

    def forward(self, call: Call, turn: int) -> Tensor:
        features = [call.name, f"{call.name} turn {turn}"]
        for name, value in call.arguments.items():
            words = _WORD.findall(str(value))[:_MOST_WORDS]
            features += [f"{call.name} {name} {word}" for word in words]
        return self.weights[[crc32(feature.encode()) % _BUCKETS for feature in features]].sum()


class LearnedGate(Algorithm):
    model: GateModel

    def __init__(self, settings: MemorySettings) -> None:
        super().__init__(GateModel())
        self._settings = settings

    @torch.no_grad()
    def predict(self, call: Call, turn: int, seed: int) -> bool:
        return bool(self.model(call, turn) >= 0)

    @torch.no_grad()
    def sample(self, call: Call, turn: int, seed: int) -> bool:
        return bool(Random(seed).random() < self.model(call, turn).sigmoid())

    def learn(self, episodes: Sequence[Episode]) -> dict[str, float]:
        """An admitted note earns the episode's score if it was read, and always pays the cost.

        A refused one earns 0, and so adds nothing to the gradient.
        """
        terms = [
            ((episode.score or 0.0) * bool(call.note.reads) - self._settings.cost)
            * torch.nn.functional.logsigmoid(self.model(call, number))
            for episode in episodes
            for agent in episode.orchestrator.descendants
            for number, turn in enumerate(agent.turns, 1)
            for call in turn.calls
            if call.note and call.note.admitted
        ]
        if terms:
            (gradient,) = torch.autograd.grad(torch.stack(terms).mean(), self.model.weights)
            with torch.no_grad():
                self.model.weights.add_(gradient, alpha=self._settings.learning_rate)
        return {"gate_decisions": len(terms)}

    def save_checkpoint(self, directory: Path) -> None:
        save_file(self.model.state_dict(), directory / GATE_FILE)

    def load_checkpoint(self, directory: Path) -> None:
        try:
            self.model.load_state_dict(load_file(directory / GATE_FILE))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise damaged(directory, error) from None
