"""REINFORCE (Williams, 1992)."""

import torch
from torch import Tensor

from parl.algorithms.base import Classic, chosen
from parl.algorithms.descent import adam, descend
from parl.core import Model


class PolicyGradient(Classic):
    """The model's `forward` gives probabilities."""

    def __init__(self, model: Model, lr: float) -> None:
        super().__init__(model, "forward")
        self.optimizer = adam(model.parameters(), lr)

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        probabilities: Tensor = self.model(self._tensor(obs))
        return probabilities

    def learn(self, obs: Tensor, action: Tensor, reward: Tensor) -> Tensor:
        """`reward` is what followed each action, such as the return from there on."""
        probabilities = chosen(self.model(self._tensor(obs)), self._tensor(action))
        logprobs = probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()
        return descend(
            self.optimizer, -(logprobs * self._numbers(reward, len(obs), "reward")).mean()
        )
