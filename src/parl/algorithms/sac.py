"""Soft actor-critic (Haarnoja et al., 2018)."""

import torch
from torch import Tensor

from parl.algorithms.base import Transitions
from parl.algorithms.distributions import Gaussian
from parl.algorithms.off_policy import OffPolicy, critics
from parl.core import Model


class SAC(OffPolicy):
    """Soft actor-critic with a fixed entropy weight, for continuous actions in [−1, 1].

    Args:
        model: Has `policy(obs)` for a mean and a log-std, `value(obs, action)` for two critics'
            values, `get_actor_params()` and `get_critic_params()`.
        gamma: The discount.
        tau: The share of the way to the model that the target model moves in each sync.
        alpha: The weight of the entropy bonus.
        actor_lr: The actor's learning rate.
        critic_lr: The critics' learning rate.

    Example:
        >>> import parl, torch
        >>> class ActorCritic(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.actor, self.critic = torch.nn.Linear(3, 2), torch.nn.Linear(4, 2)
        ...     def policy(self, obs):
        ...         return self.actor(obs).chunk(2, dim=1)
        ...     def value(self, obs, action):
        ...         return self.critic(torch.cat([obs, action], dim=1)).chunk(2, dim=1)
        ...     def get_actor_params(self):
        ...         return self.actor.parameters()
        ...     def get_critic_params(self):
        ...         return self.critic.parameters()
        >>> alg = parl.algorithms.SAC(ActorCritic(), 0.99, 0.005, 0.2, 3e-4, 3e-4)
        >>> obs, next_obs, action = torch.randn(8, 3), torch.randn(8, 3), torch.zeros(8, 1)
        >>> losses = alg.learn(obs, action, torch.ones(8), next_obs, terminal=torch.zeros(8))
    """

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
        """Give the actions without exploring: tanh of the policy's mean."""
        return self._policy(obs).mode().tanh()

    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Draw actions, and return them with their log-probs as (B, 1). Both carry gradients."""
        actions, logprobs = self._policy(obs).squashed_sample()
        return actions, logprobs[..., None]

    def _policy(self, obs: Tensor) -> Gaussian:
        return Gaussian(*self.model.policy(self._tensor(obs)))

    def _next_values(self, next_obs: Tensor) -> Tensor:
        return self._soft_values(self.target_model, next_obs, self.alpha)

    def _actor_loss(self, batch: Transitions) -> Tensor:
        return -self._soft_values(self.model, batch.obs, self.alpha).mean()

    def _soft_values(self, judge: Model, obs: Tensor, alpha: float) -> Tensor:
        actions, logprobs = self.sample(obs)
        return critics(judge, obs, actions).amin(dim=0) - alpha * logprobs[:, 0]
