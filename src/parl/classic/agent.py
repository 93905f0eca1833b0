"""What the training loop asks of every algorithm."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl.classic.envs import Array, Shape
from parl.classic.settings import RlSettings
from parl.core import Agent
from parl.core.training_state import restore_training_state, training_state


class RlAgent(Agent):
    """It takes and gives arrays. `steps` counts the environment's steps so far."""

    alg: Any

    def __init__(self, name: str, shape: Shape, settings: RlSettings) -> None:
        self.name, self.shape, self.settings = name, shape, settings
        self.device = torch.device(settings.device)
        super().__init__(self._new_algorithm())

    def _new_algorithm(self) -> Any:
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        """All that it has learned beside its weights."""
        return training_state(self.alg)

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        restore_training_state(self.alg, state)

    def predict(self, obs: Array) -> Array:
        """The best actions."""
        return to_array(self.alg.predict(obs))

    def sample(self, obs: Array, steps: int) -> tuple[Array, Array]:
        """Exploring actions, and their log-probs where the algorithm needs them."""
        raise NotImplementedError

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _annealed_lr(self, steps: int) -> float:
        return self.settings.lr * max(1 - steps / self.settings.steps, 0)


class Greedy(RlAgent):
    """Its model scores each action. It explores ε-greedily."""

    def predict(self, obs: Array) -> Array:
        return to_array(self.alg.predict(obs).argmax(dim=1))

    def sample(self, obs: Array, steps: int) -> tuple[Array, Array]:
        settings = self.settings
        left = max(1 - steps / (settings.explore * settings.steps), 0)
        epsilon = settings.epsilon + (1 - settings.epsilon) * left
        return sometimes_random(self.predict(obs), self.shape, epsilon), no_logprobs(obs)


def sometimes_random(actions: Array, shape: Shape, epsilon: float) -> Array:
    is_random = np.random.random(len(actions)) < epsilon
    return np.where(is_random, np.random.randint(shape.actions, size=len(actions)), actions)


def no_logprobs(obs: Array) -> Array:
    return np.zeros(len(obs), np.float32)


def to_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()
