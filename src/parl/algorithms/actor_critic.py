"""A2C (Mnih et al., 2016), GA3C (Babaeizadeh et al., 2017) and IMPALA (Espeholt et al., 2018)."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from parl.algorithms.base import Classic, fraction, per_row
from parl.algorithms.descent import adam, descend
from parl.algorithms.distributions import Categorical
from parl.algorithms.returns import Trajectories, vtrace
from parl.core import Model
from parl.errors import UsageError

# The total, and the sums over the batch of the policy's loss, the values' loss and the entropy.
Losses = tuple[Tensor, Tensor, Tensor, Tensor]
_MAX_GRADIENT_NORM = 40.0


class _ActorCritic(Classic):
    def __init__(self, model: Model, config: Mapping[str, Any]) -> None:
        super().__init__(model, "policy", "value", "policy_and_value")
        if missing := [key for key in ("vf_loss_coeff", "learning_rate") if key not in config]:
            raise UsageError(f"the config lacks {' and '.join(missing)}")
        self.vf_loss_coeff = config["vf_loss_coeff"]
        self.optimizer = adam(model.parameters(), config["learning_rate"])

    @torch.no_grad()
    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Draw an action for each row, and return the actions and the states' values."""
        logits, values = self.model.policy_and_value(self._tensor(obs))
        return Categorical(logits).sample(), values

    @torch.no_grad()
    def prob_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Give the actions' probabilities and the states' values."""
        logits, values = self.model.policy_and_value(self._tensor(obs))
        return logits.softmax(dim=-1), values

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        """Give the likeliest action for each row."""
        return Categorical(self.model.policy(self._tensor(obs))).mode()

    @torch.no_grad()
    def value(self, obs: Tensor) -> Tensor:
        """Give the states' values."""
        values: Tensor = self.model.value(self._tensor(obs))
        return values

    def _judge(self, obs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's log-prob, entropy and value."""
        logits, values = self.model.policy_and_value(self._tensor(obs))
        policy, values = Categorical(logits), per_row(values, len(obs), "the model's value")
        return policy.logprob(self._tensor(actions)), policy.entropy(), values

    def _step(
        self, gains: Tensor, errors: Tensor, entropies: Tensor, lr: float, entropy_coeff: float
    ) -> Losses:
        policy_loss, value_loss, entropy = -gains.sum(), errors.square().sum() / 2, entropies.sum()
        total = policy_loss + self.vf_loss_coeff * value_loss + entropy_coeff * entropy
        total = descend(self.optimizer, total, _MAX_GRADIENT_NORM, lr)
        return total, policy_loss.detach(), value_loss.detach(), entropy.detach()


class A2C(_ActorCritic):
    """Advantage actor-critic, for discrete actions. The gradient's norm is clipped at 40.

    Args:
        model: Has `policy(obs)` for logits, `value(obs)`, and `policy_and_value(obs)` for both.
        config: `learning_rate`, and `vf_loss_coeff`, the weight of the value loss.

    Example:
        >>> import parl, torch
        >>> class ActorCritic(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.actor, self.critic = torch.nn.Linear(4, 2), torch.nn.Linear(4, 1)
        ...     def policy(self, obs):
        ...         return self.actor(obs)
        ...     def value(self, obs):
        ...         return self.critic(obs)[:, 0]
        ...     def policy_and_value(self, obs):
        ...         return self.policy(obs), self.value(obs)
        >>> config = {"learning_rate": 1e-3, "vf_loss_coeff": 0.5}
        >>> alg = parl.algorithms.A2C(ActorCritic(), config)
        >>> obs, returns = torch.randn(8, 4), torch.ones(8)
        >>> actions, values = alg.sample(obs)
        >>> losses = alg.learn(obs, actions, returns - values, returns, 1e-3, entropy_coeff=-0.01)
    """

    def learn(
        self,
        obs: Tensor,
        actions: Tensor,
        advantages: Tensor,
        target_values: Tensor,
        lr: float,
        entropy_coeff: float,
    ) -> Losses:
        """Take one gradient step on a batch.

        Args:
            obs: The states.
            actions: The action taken in each.
            advantages: Those actions' advantages.
            target_values: The returns that the values should predict.
            lr: The learning rate, which replaces the config's.
            entropy_coeff: The entropy's weight in the loss, so a negative one encourages it.

        Returns:
            The total loss, then the batch's sums of the policy loss, value loss and entropy.
        """
        logprobs, entropies, values = self._judge(obs, actions)
        gains = self._guarded(logprobs) * self._numbers(advantages, len(obs), "advantages")
        errors = values - self._numbers(target_values, len(obs), "target_values")
        return self._step(gains, errors, entropies, lr, entropy_coeff)

    def _guarded(self, logprobs: Tensor) -> Tensor:
        return logprobs


class GA3C(A2C):
    """A2C for batches that wait in a queue, with log(π + ε) in place of log π.

    That bounds the loss of an action that became unlikely while its batch waited.

    Args:
        model: Has `policy(obs)` for logits, `value(obs)`, and `policy_and_value(obs)` for both.
        config: `learning_rate` and `vf_loss_coeff` as for `A2C`, and ε as `log_epsilon` (1e-6).

    Example:
        >>> import parl, torch
        >>> class ActorCritic(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.actor, self.critic = torch.nn.Linear(4, 2), torch.nn.Linear(4, 1)
        ...     def policy(self, obs):
        ...         return self.actor(obs)
        ...     def value(self, obs):
        ...         return self.critic(obs)[:, 0]
        ...     def policy_and_value(self, obs):
        ...         return self.policy(obs), self.value(obs)
        >>> config = {"learning_rate": 1e-3, "vf_loss_coeff": 0.5}
        >>> alg = parl.algorithms.GA3C(ActorCritic(), config)
        >>> obs, returns = torch.randn(8, 4), torch.ones(8)
        >>> actions, values = alg.sample(obs)
        >>> losses = alg.learn(obs, actions, returns - values, returns, 1e-3, entropy_coeff=-0.01)
    """

    def __init__(self, model: Model, config: Mapping[str, Any]) -> None:
        super().__init__(model, config)
        self.log_epsilon = config.get("log_epsilon", 1e-6)

    def _guarded(self, logprobs: Tensor) -> Tensor:
        return logprobs.logaddexp(logprobs.new_tensor(math.log(self.log_epsilon)))


class IMPALA(_ActorCritic):
    """Actor-critic with V-trace, which corrects for actors whose weights are some updates old.

    Args:
        model: Has `policy(obs)` for logits, `value(obs)`, and `policy_and_value(obs)` for both.
        config: `learning_rate` and `vf_loss_coeff` as for `A2C`. Optional are `gamma` (0.99) and
            the caps on the importance ratios: `clip_rho_threshold` for the value targets and
            `clip_pg_rho_threshold` for the advantages (both 1).

    Example:
        >>> import parl, torch
        >>> class ActorCritic(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.actor, self.critic = torch.nn.Linear(4, 2), torch.nn.Linear(4, 1)
        ...     def policy(self, obs):
        ...         return self.actor(obs)
        ...     def value(self, obs):
        ...         return self.critic(obs)[:, 0]
        ...     def policy_and_value(self, obs):
        ...         return self.policy(obs), self.value(obs)
        >>> config = {"learning_rate": 1e-3, "vf_loss_coeff": 0.5}
        >>> alg = parl.algorithms.IMPALA(ActorCritic(), config)
        >>> obs, zeros = torch.randn(5, 2, 4), torch.zeros(5, 2)  # 5 steps of 2 environments
        >>> losses = alg.learn(
        ...     obs, actions=zeros, behaviour_logprobs=zeros - 0.7, rewards=zeros + 1,
        ...     next_values=zeros, terminated=zeros, truncated=zeros, lr=1e-3, entropy_coeff=-0.01,
        ... )
    """

    def __init__(self, model: Model, config: Mapping[str, Any]) -> None:
        super().__init__(model, config)
        self.gamma = fraction("gamma", config.get("gamma", 0.99))
        self.clip_rho_threshold = config.get("clip_rho_threshold", 1.0)
        self.clip_pg_rho_threshold = config.get("clip_pg_rho_threshold", 1.0)

    def learn(
        self,
        obs: Tensor,
        actions: Tensor,
        behaviour_logprobs: Tensor,
        rewards: Tensor,
        next_values: Tensor,
        terminated: Tensor,
        truncated: Tensor,
        lr: float,
        entropy_coeff: float,
    ) -> Losses:
        """Take one gradient step on T steps of N environments. Every tensor leads with (T, N).

        Args:
            obs: The states.
            actions: The action taken in each.
            behaviour_logprobs: Those actions' log-probs under the weights that chose them.
            rewards: The reward of each step.
            next_values: `value` of the state after each step, before any reset.
            terminated: Where an episode ended, so that nothing follows.
            truncated: Where one was cut short, so that its return goes on from `next_values`.
            lr: The learning rate, which replaces the config's.
            entropy_coeff: The entropy's weight in the loss, so a negative one encourages it.

        Returns:
            The total loss, then the batch's sums of the policy loss, value loss and entropy.
        """
        shape = obs.shape[:2]

        def grid(value: Tensor, name: str) -> Tensor:
            if value.shape != shape:
                raise UsageError(f"{name} needs shape {tuple(shape)}, not {tuple(value.shape)}")
            return self._numbers(value, shape.numel(), name).view(shape)

        judged = self._judge(obs.flatten(0, 1), grid(actions, "actions"))
        logprobs, entropies, values = (column.view(shape) for column in judged)
        with torch.no_grad():
            steps = Trajectories(
                grid(rewards, "rewards"),
                values,
                grid(next_values, "next_values"),
                grid(terminated, "terminated").bool(),
                grid(truncated, "truncated").bool(),
            )
            ratios = (logprobs - grid(behaviour_logprobs, "behaviour_logprobs")).exp()
            limits = self.clip_rho_threshold, self.clip_pg_rho_threshold
            targets, advantages = vtrace(steps, ratios, self.gamma, *limits)
        return self._step(logprobs * advantages, values - targets, entropies, lr, entropy_coeff)
