"""REINFORCE (Williams, 1992)."""

import torch
from torch import Tensor

from parl.algorithms.base import Classic, chosen
from parl.algorithms.descent import adam, descend
from parl.core import Model


class PolicyGradient(Classic):
    """REINFORCE, the plain policy gradient, for discrete actions.

    Args:
        model: Its `forward` gives the actions' probabilities.
        lr: Adam's learning rate.

    Example:
        >>> import parl, torch
        >>> class Policy(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 2)
        ...     def forward(self, obs):
        ...         return self.layer(obs).softmax(dim=-1)
        >>> alg = parl.algorithms.PolicyGradient(Policy(), lr=1e-3)
        >>> obs = torch.randn(3, 4)
        >>> action = alg.predict(obs).multinomial(1)
        >>> loss = alg.learn(obs, action, reward=torch.tensor([3.0, 2.0, 1.0]))
    """

    def __init__(self, model: Model, lr: float) -> None:
        super().__init__(model, "forward")
        self.optimizer = adam(model.parameters(), lr)

    def learn(self, obs: Tensor, action: Tensor, reward: Tensor) -> Tensor:
        """Take one gradient step, and return the loss.

        `reward` is what followed each action, such as the return from there on.
        """
        probabilities = chosen(self.model(self._tensor(obs)), self._tensor(action))
        logprobs = probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()
        return descend(
            self.optimizer, -(logprobs * self._numbers(reward, len(obs), "reward")).mean()
        )
