"""Soft actor-critic (Haarnoja et al., 2018)."""

import torch
from torch import Tensor

from parl.algorithms.base import Transitions
from parl.algorithms.descent import descend
from parl.algorithms.distributions import Gaussian
from parl.algorithms.off_policy import OffPolicy, critics
from parl.core import Model


class SAC(OffPolicy):
    """The model's `policy` gives a mean and a log-std, and `value` two critics' values."""

    def __init__(
        self,
        model: Model,
        gamma: float,
        tau: float,
        alpha: float,
        actor_lr: float,
        critic_lr: float,
    ) -> None:
        super().__init__(model, gamma, tau, actor_lr, critic_lr)
        self.alpha = alpha

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        return self._policy(obs).mode().tanh()

    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and their log-probs as (B, 1). Both carry gradients."""
        actions, logprobs = self._policy(obs).squashed_sample()
        return actions, logprobs[..., None]

    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The critics' loss and the actor's. The target model follows at once."""
        batch = self._transitions(obs, action, reward, next_obs, terminal)
        critic_loss = descend(self.critic_optimizer, self._critic_loss(batch))
        actor_loss = descend(self.actor_optimizer, self._actor_loss(batch))
        self.sync_target()
        return critic_loss, actor_loss

    def _policy(self, obs: Tensor) -> Gaussian:
        return Gaussian(*self.model.policy(self._tensor(obs)))

    def _critic_loss(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            next_values = self._soft_values(self.target_model, batch.next_obs, self.alpha)
        return self._critic_error(critics(self.model, batch.obs, batch.action), batch, next_values)

    def _actor_loss(self, batch: Transitions) -> Tensor:
        return -self._soft_values(self.model, batch.obs, self.alpha).mean()

    def _soft_values(self, judge: Model, obs: Tensor, alpha: float) -> Tensor:
        actions, logprobs = self.sample(obs)
        return critics(judge, obs, actions).amin(dim=0) - alpha * logprobs[:, 0]
