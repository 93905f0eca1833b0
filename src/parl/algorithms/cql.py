"""Conservative Q-learning from logged data (Kumar et al., 2020)."""

import math

import torch
from torch import Tensor

from parl.algorithms.base import Transitions
from parl.algorithms.descent import adam, descend
from parl.algorithms.off_policy import critics
from parl.algorithms.sac import SAC
from parl.core import Model
from parl.errors import UsageError

_SAMPLES = 10  # actions from each proposal, for the soft maximum over actions
_MAX_MULTIPLIER = 1e6


class CQL(SAC):
    """Conservative Q-learning: SAC for logged data, with a penalty on actions that the data lacks.

    Args:
        model: As for `SAC`. Actions lie in [−1, 1].
        gamma: The discount.
        tau: The share of the way to the model that the target model moves in each sync.
        actor_lr: The actor's learning rate.
        critic_lr: The critics' learning rate.
        policy_eval_start: For so many updates at first, the actor imitates the data.
        with_automatic_entropy_tuning: Tune `alpha` towards an entropy of −1 for each dimension.
        with_lagrange: Scale the penalty by a learned multiplier.
        lagrange_thresh: That multiplier grows while the penalty is above this, and else shrinks.
        min_q_version: How the penalty's soft maximum over sampled actions is taken: 3 weighs
            them by importance, and 2 adds the logged action and weighs none.
        min_q_weight: The penalty's weight.
        alpha: The entropy's weight in the actor's loss, or its start if it is tuned.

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
        >>> alg = parl.algorithms.CQL(ActorCritic(), 0.99, 0.005, actor_lr=1e-4, critic_lr=3e-4)
        >>> obs, next_obs, action = torch.randn(8, 3), torch.randn(8, 3), torch.zeros(8, 1)
        >>> losses = alg.learn(obs, action, torch.ones(8), next_obs, terminal=torch.zeros(8))
    """

    _learned = ("alpha", "_log_alpha", "_log_multiplier", "_updates")

    def __init__(
        self,
        model: Model,
        gamma: float,
        tau: float,
        actor_lr: float,
        critic_lr: float,
        policy_eval_start: int = 40000,
        with_automatic_entropy_tuning: bool = True,
        with_lagrange: bool = False,
        lagrange_thresh: float = 10.0,
        min_q_version: int = 3,
        min_q_weight: float = 5.0,
        alpha: float = 1.0,
    ) -> None:
        super().__init__(model, gamma, tau, alpha, actor_lr, critic_lr)
        if min_q_version not in (2, 3):
            raise UsageError(f"min_q_version must be 2 or 3, not {min_q_version}")
        if with_automatic_entropy_tuning and not alpha > 0:
            raise UsageError(f"an alpha that is tuned must start above 0, not at {alpha}")
        self.policy_eval_start = policy_eval_start
        self.with_automatic_entropy_tuning = with_automatic_entropy_tuning
        self.with_lagrange, self.lagrange_thresh = with_lagrange, lagrange_thresh
        self.min_q_version, self.min_q_weight = min_q_version, min_q_weight
        self._log_alpha = torch.tensor(float(alpha)).log().requires_grad_()
        self._alpha_optimizer = adam([self._log_alpha], actor_lr)
        self._log_multiplier = torch.zeros((), requires_grad=True)
        self._multiplier_optimizer = adam([self._log_multiplier], critic_lr)
        self._updates = 0

    def _next_values(self, next_obs: Tensor) -> Tensor:
        """The backup has no entropy term."""
        return self._soft_values(self.target_model, next_obs, alpha=0)

    def _critic_loss(self, batch: Transitions, values: Tensor, targets: Tensor) -> Tensor:
        penalties = self.min_q_weight * (self._soft_maximum(batch, values) - values).mean(dim=1)
        if self.with_lagrange:
            excess = penalties - self.lagrange_thresh
            multiplier = self._log_multiplier.exp().clamp(max=_MAX_MULTIPLIER)
            penalties = multiplier.item() * excess
            descend(self._multiplier_optimizer, -multiplier * excess.mean().item())
        return super()._critic_loss(batch, values, targets) + penalties.sum()

    def _soft_maximum(self, batch: Transitions, logged_values: Tensor) -> Tensor:
        """Over uniform actions, and the policy's at this state and the next. (critics, B)."""
        with torch.no_grad():
            policies = [self._policy(batch.obs), self._policy(batch.next_obs)]
            draws = [(policy, policy.sample()) for policy in policies for _ in range(_SAMPLES)]
            uniform = batch.action.new_empty(_SAMPLES, *draws[0][1].shape).uniform_(-1, 1)
            actions = torch.cat([uniform, torch.stack([draw.tanh() for _, draw in draws])])
            densities = torch.cat(
                [
                    torch.full_like(uniform[..., 0], -math.log(2) * uniform.shape[-1]),
                    torch.stack([policy.squashed_logprob(draw) for policy, draw in draws]),
                ]
            )
        obs = batch.obs.expand(len(actions), *batch.obs.shape).flatten(0, 1)
        values = critics(self.model, obs, actions.flatten(0, 1)).view(-1, *densities.shape)
        if self.min_q_version == 3:  # importance sampling
            return (values - densities).logsumexp(dim=1)
        return torch.cat([values, logged_values[:, None]], dim=1).logsumexp(dim=1)

    def _actor_loss(self, batch: Transitions) -> Tensor:
        actions, logprobs = self.sample(batch.obs)
        if self._updates < self.policy_eval_start:
            logged = batch.action.reshape_as(actions).clamp(-1 + 1e-6, 1 - 1e-6).atanh()
            gains = self._policy(batch.obs).squashed_logprob(logged)
        else:
            gains = critics(self.model, batch.obs, actions).amin(dim=0)
        loss = (self.alpha * logprobs[:, 0] - gains).mean()
        if self.with_automatic_entropy_tuning:  # towards an entropy of −1 for each dimension
            surplus = actions.shape[-1] - logprobs.mean().item()
            descend(self._alpha_optimizer, self._log_alpha * surplus)
            self.alpha = self._log_alpha.exp().item()
        self._updates += 1
        return loss
