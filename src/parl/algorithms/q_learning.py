"""DQN (Mnih et al., 2015), double DQN (van Hasselt et al., 2016) and PQN (Gallici et al., 2025)."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from parl.algorithms.base import Classic, chosen, fraction, target_copy
from parl.algorithms.descent import adam, descend
from parl.core import Model


class _QLearning(Classic):
    """The model's `forward` gives each action's value."""

    def __init__(self, model: Model, lr: float) -> None:
        super().__init__(model, "forward")
        self.optimizer = adam(model.parameters(), lr)

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        values: Tensor = self.model(self._tensor(obs))
        return values

    def _error(self, obs: Tensor, action: Tensor, targets: Tensor) -> Tensor:
        return mse_loss(chosen(self.model(obs), action), targets)


class DQN(_QLearning):
    def __init__(self, model: Model, gamma: float, lr: float) -> None:
        super().__init__(model, lr)
        self.gamma = fraction("gamma", gamma)
        self.target_model = target_copy(model)

    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> float:
        batch = self._transitions(obs, action, reward, next_obs, terminal)
        with torch.no_grad():
            targets = batch.targets(self._next_values(batch.next_obs), self.gamma)
        return descend(self.optimizer, self._error(batch.obs, batch.action, targets)).item()

    def sync_target(self) -> None:
        self.model.sync_weights_to(self.target_model)

    def _next_values(self, next_obs: Tensor) -> Tensor:
        values: Tensor = self.target_model(next_obs)
        return values.amax(dim=1)


class DDQN(DQN):
    """The online model picks the next action, and the target model values it."""

    def _next_values(self, next_obs: Tensor) -> Tensor:
        return chosen(self.target_model(next_obs), self.model(next_obs).argmax(dim=1))


class PQN(_QLearning):
    """No target model and no replay. The model needs layer normalisation to stay stable."""

    def __init__(self, model: Model, lr: float, max_grad_norm: float = 10.0) -> None:
        super().__init__(model, lr)
        self.max_grad_norm = max_grad_norm

    def learn(self, obs: Tensor, action: Tensor, target: Tensor, lr: float | None = None) -> float:
        """`target` is the λ-return over the greedy values."""
        targets = self._numbers(target, len(obs), "target")
        loss = self._error(self._tensor(obs), self._tensor(action), targets)
        return descend(self.optimizer, loss, self.max_grad_norm, lr).item()
