"""DDPG (Lillicrap et al., 2016) and TD3 (Fujimoto et al., 2018)."""

import torch
from torch import Tensor

from parl.algorithms.base import Transitions
from parl.algorithms.off_policy import OffPolicy, critics
from parl.core import Model
from parl.errors import UsageError


class DDPG(OffPolicy):
    """Deep deterministic policy gradient, for continuous actions in [−1, 1].

    Args:
        model: Has `policy(obs)` for actions, `value(obs, action)`, `get_actor_params()` and
            `get_critic_params()`.
        gamma: The discount.
        tau: The share of the way to the model that the target model moves in each sync.
        actor_lr: The actor's learning rate.
        critic_lr: The critic's learning rate.

    Example:
        >>> import parl, torch
        >>> class ActorCritic(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.actor, self.critic = torch.nn.Linear(3, 1), torch.nn.Linear(4, 1)
        ...     def policy(self, obs):
        ...         return self.actor(obs).tanh()
        ...     def value(self, obs, action):
        ...         return self.critic(torch.cat([obs, action], dim=1))
        ...     def get_actor_params(self):
        ...         return self.actor.parameters()
        ...     def get_critic_params(self):
        ...         return self.critic.parameters()
        >>> alg = parl.algorithms.DDPG(ActorCritic(), 0.99, 0.005, actor_lr=3e-4, critic_lr=3e-4)
        >>> obs, next_obs, action = torch.randn(8, 3), torch.randn(8, 3), torch.zeros(8, 1)
        >>> losses = alg.learn(obs, action, torch.ones(8), next_obs, terminal=torch.zeros(8))
    """

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        """Give the policy's actions, without noise for exploration."""
        actions: Tensor = self.model.policy(self._tensor(obs))
        return actions

    def _next_values(self, next_obs: Tensor) -> Tensor:
        return critics(self.target_model, next_obs, self.target_model.policy(next_obs)).amin(dim=0)

    def _actor_loss(self, batch: Transitions) -> Tensor | None:
        values: Tensor = self.model.value(batch.obs, self.model.policy(batch.obs))
        return -values.mean()


class TD3(DDPG):
    """Twin delayed DDPG: two critics, noise on the target's actions, and fewer actor updates.

    Args:
        model: As for `DDPG`, but `value` gives two critics' values, and `Q1` the first one's.
        gamma: The discount.
        tau: The share of the way to the model that the target model moves in each sync.
        actor_lr: The actor's learning rate.
        critic_lr: The critics' learning rate.
        policy_noise: The std of the noise on the target's actions, which lie in [−1, 1].
        noise_clip: The largest size of that noise.
        policy_freq: The actor and the target model are updated once in so many calls of `learn`.

    Example:
        >>> import parl, torch
        >>> class ActorCritic(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.actor, self.critic = torch.nn.Linear(3, 1), torch.nn.Linear(4, 2)
        ...     def policy(self, obs):
        ...         return self.actor(obs).tanh()
        ...     def value(self, obs, action):
        ...         return self.critic(torch.cat([obs, action], dim=1)).chunk(2, dim=1)
        ...     def Q1(self, obs, action):
        ...         return self.value(obs, action)[0]
        ...     def get_actor_params(self):
        ...         return self.actor.parameters()
        ...     def get_critic_params(self):
        ...         return self.critic.parameters()
        >>> alg = parl.algorithms.TD3(ActorCritic(), 0.99, 0.005, actor_lr=3e-4, critic_lr=3e-4)
        >>> obs, next_obs, action = torch.randn(8, 3), torch.randn(8, 3), torch.zeros(8, 1)
        >>> losses = alg.learn(obs, action, torch.ones(8), next_obs, terminal=torch.zeros(8))
    """

    _learned = ("_updates",)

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

    def _next_values(self, next_obs: Tensor) -> Tensor:
        actions = self.target_model.policy(next_obs)
        noise = self.policy_noise * torch.randn_like(actions)
        actions = (actions + noise.clamp(-self.noise_clip, self.noise_clip)).clamp(-1, 1)
        return critics(self.target_model, next_obs, actions).amin(dim=0)

    def _actor_loss(self, batch: Transitions) -> Tensor | None:
        self._updates += 1
        if self._updates % self.policy_freq:
            return None
        values: Tensor = self.model.Q1(batch.obs, self.model.policy(batch.obs))
        return -values.mean()
