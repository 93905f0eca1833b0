"""DQN (Mnih et al., 2015), double DQN (van Hasselt et al., 2016) and PQN (Gallici et al., 2025)."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from parl.algorithms.base import Classic, chosen, fraction, target_copy
from parl.algorithms.descent import adam, descend
from parl.core import Model


class DQN(Classic):
    """Deep Q-learning with a target model, for discrete actions.

    Args:
        model: Its `forward` gives each action's value.
        gamma: The discount.
        lr: Adam's learning rate.

    Example:
        >>> import parl, torch
        >>> class QModel(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 2)
        ...     def forward(self, obs):
        ...         return self.layer(obs)
        >>> alg = parl.algorithms.DQN(QModel(), gamma=0.99, lr=1e-3)
        >>> obs, next_obs = torch.randn(2, 8, 4)
        >>> action = alg.predict(obs).argmax(dim=1)
        >>> loss = alg.learn(obs, action, torch.ones(8), next_obs, terminal=torch.zeros(8))
        >>> alg.sync_target()
    """

    def __init__(self, model: Model, gamma: float, lr: float) -> None:
        super().__init__(model, "forward")
        self.optimizer = adam(model.parameters(), lr)
        self.gamma = fraction("gamma", gamma)
        self.target_model = target_copy(model)

    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> float:
        """Take one gradient step on a batch of transitions, and return the loss.

        `terminal` is 1 where nothing follows. A time limit is not terminal.
        """
        batch = self._transitions(obs, action, reward, next_obs, terminal)
        with torch.no_grad():
            targets = batch.targets(self._next_values(batch.next_obs), self.gamma)
        loss = mse_loss(chosen(self.model(batch.obs), batch.action), targets)
        return descend(self.optimizer, loss).item()

    def sync_target(self) -> None:
        """Copy the model's weights to the target model, which `learn` never does."""
        self.model.sync_weights_to(self.target_model)

    def _next_values(self, next_obs: Tensor) -> Tensor:
        values: Tensor = self.target_model(next_obs)
        return values.amax(dim=1)


class DDQN(DQN):
    """Double DQN: the online model picks the next action, and the target model values it.

    Args:
        model: Its `forward` gives each action's value.
        gamma: The discount.
        lr: Adam's learning rate.

    Example:
        >>> import parl, torch
        >>> class QModel(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 2)
        ...     def forward(self, obs):
        ...         return self.layer(obs)
        >>> alg = parl.algorithms.DDQN(QModel(), gamma=0.99, lr=1e-3)
        >>> obs, next_obs = torch.randn(2, 8, 4)
        >>> action = alg.predict(obs).argmax(dim=1)
        >>> loss = alg.learn(obs, action, torch.ones(8), next_obs, terminal=torch.zeros(8))
        >>> alg.sync_target()
    """

    def _next_values(self, next_obs: Tensor) -> Tensor:
        return chosen(self.target_model(next_obs), self.model(next_obs).argmax(dim=1))


class PQN(Classic):
    """Parallelised Q-learning on λ-returns, with no target model and no replay.

    Args:
        model: Its `forward` gives each action's value. It needs layer normalisation to be stable.
        lr: The learning rate, until `learn` is given another.
        max_grad_norm: The norm at which the gradient is clipped.

    Example:
        >>> import parl, torch
        >>> class QModel(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.hidden, self.head = torch.nn.Linear(4, 16), torch.nn.Linear(16, 2)
        ...         self.norm = torch.nn.LayerNorm(16)
        ...     def forward(self, obs):
        ...         return self.head(self.norm(self.hidden(obs)).relu())
        >>> alg = parl.algorithms.PQN(QModel(), lr=1e-3)
        >>> obs = torch.randn(8, 4)
        >>> loss = alg.learn(obs, alg.predict(obs).argmax(dim=1), target=torch.ones(8))
    """

    def __init__(self, model: Model, lr: float, max_grad_norm: float = 10.0) -> None:
        super().__init__(model, "forward")
        self.optimizer = adam(model.parameters(), lr)
        self.max_grad_norm = max_grad_norm

    def learn(self, obs: Tensor, action: Tensor, target: Tensor, lr: float | None = None) -> float:
        """Take one gradient step towards `target`, the λ-return over the greedy values.

        Returns the loss. A given `lr` holds from this step on.
        """
        targets = self._numbers(target, len(obs), "target")
        loss = mse_loss(chosen(self.model(self._tensor(obs)), self._tensor(action)), targets)
        return descend(self.optimizer, loss, self.max_grad_norm, lr).item()
