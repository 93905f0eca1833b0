"""The base of DDPG, TD3, SAC and CQL: an actor, critics, and a target model that trails them."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from parl.algorithms.base import Classic, Transitions, fraction, per_row, target_copy
from parl.algorithms.descent import adam, descend
from parl.core import Model


class OffPolicy(Classic):
    """Actions lie in [−1, 1]."""

    def __init__(
        self, model: Model, gamma: float, tau: float, actor_lr: float, critic_lr: float
    ) -> None:
        super().__init__(model, "policy", "value", "get_actor_params", "get_critic_params")
        self.gamma, self.tau = fraction("gamma", gamma), fraction("tau", tau)
        self.target_model: Any = target_copy(model)
        self.actor_optimizer = adam(self.model.get_actor_params(), actor_lr)
        self.critic_optimizer = adam(self.model.get_critic_params(), critic_lr)
        # The target follows after every update, too often to look up and check the weights.
        is_plain = type(model).sync_weights_to is Model.sync_weights_to and not [*model.buffers()]
        self._paired_models = (self.target_model, model) if is_plain else None
        self._weights: list[Tensor] = list(model.parameters())
        self._target_weights: list[Tensor] = list(self.target_model.parameters())

    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Update the critics, and then the actor and the target model.

        `terminal` is 1 where nothing follows. A time limit is not terminal.

        Returns:
            The critics' loss, and the actor's. That is None where `TD3` leaves the actor out.
        """
        batch = self._transitions(obs, action, reward, next_obs, terminal)
        with torch.no_grad():
            targets = batch.targets(self._next_values(batch.next_obs), self.gamma)
        values = critics(self.model, batch.obs, batch.action)
        critic_loss = descend(self.critic_optimizer, self._critic_loss(batch, values, targets))
        if (actor_loss := self._actor_loss(batch)) is not None:
            actor_loss = descend(self.actor_optimizer, actor_loss)
            self.sync_target()
        return critic_loss, actor_loss

    def sync_target(self, decay: float | None = None) -> None:
        """Blend the model into the target, which keeps `decay` of itself: by default 1 − tau."""
        models = self.target_model, self.model
        if decay is None and models == self._paired_models:
            with torch.no_grad():
                torch._foreach_lerp_(self._target_weights, self._weights, self.tau)
        else:
            self.model.sync_weights_to(self.target_model, 1 - self.tau if decay is None else decay)

    def _next_values(self, next_obs: Tensor) -> Tensor:
        raise NotImplementedError

    def _actor_loss(self, batch: Transitions) -> Tensor | None:
        raise NotImplementedError

    def _critic_loss(self, batch: Transitions, values: Tensor, targets: Tensor) -> Tensor:
        """The sum of the critics' mean squared errors."""
        return mse_loss(values, targets.expand_as(values)) * len(values)


def critics(model: Model, obs: Tensor, action: Tensor) -> Tensor:
    """(critics, B), from a model whose `value` gives one tensor or several."""
    output = model.value(obs, action)  # type: ignore[operator]
    several = [output] if isinstance(output, Tensor) else output
    return torch.stack([per_row(values, len(obs), "the model's value") for values in several])
