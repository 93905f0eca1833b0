"""DDPG (Lillicrap et al., 2016) and TD3 (Fujimoto et al., 2018)."""

from typing import Any

import torch
from torch import Tensor

from parl.algorithms.base import Transitions
from parl.algorithms.descent import descend
from parl.algorithms.off_policy import OffPolicy, critics
from parl.core import Model
from parl.errors import UsageError


class _Deterministic(OffPolicy):
    target_model: Any

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        actions: Tensor = self.model.policy(self._tensor(obs))
        return actions

    def _learn_critics(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            next_actions = self._smoothed(self.target_model.policy(batch.next_obs))
            next_values = critics(self.target_model, batch.next_obs, next_actions).amin(dim=0)
        values = critics(self.model, batch.obs, batch.action)
        return descend(self.critic_optimizer, self._critic_error(values, batch, next_values))

    def _learn_actor(self, obs: Tensor, value: Any) -> Tensor:
        loss = descend(self.actor_optimizer, -value(obs, self.model.policy(obs)).mean())
        self.sync_target()
        return loss

    def _smoothed(self, actions: Tensor) -> Tensor:
        return actions


class DDPG(_Deterministic):
    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The critic's loss and the actor's. The target model follows at once."""
        batch = self._transitions(obs, action, reward, next_obs, terminal)
        return self._learn_critics(batch), self._learn_actor(batch.obs, self.model.value)


class TD3(_Deterministic):
    def __init__(
        self,
        model: Model,
        gamma: float,
        tau: float,
        actor_lr: float,
        critic_lr: float,
        policy_noise: float = 0.2,
        noise_clip: float = 0.5,
        policy_freq: int = 2,
    ) -> None:
        super().__init__(model, gamma, tau, actor_lr, critic_lr)
        if not hasattr(model, "Q1"):
            raise UsageError("TD3 needs a model with the method Q1")
        self.policy_noise, self.noise_clip, self.policy_freq = policy_noise, noise_clip, policy_freq
        self._updates = 0

    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The critics' loss, and the actor's in every `policy_freq`-th call."""
        batch = self._transitions(obs, action, reward, next_obs, terminal)
        critic_loss = self._learn_critics(batch)
        self._updates += 1
        is_due = self._updates % self.policy_freq == 0
        return critic_loss, self._learn_actor(batch.obs, self.model.Q1) if is_due else None

    def _smoothed(self, actions: Tensor) -> Tensor:
        noise = self.policy_noise * torch.randn_like(actions)
        return (actions + noise.clamp(-self.noise_clip, self.noise_clip)).clamp(-1, 1)
