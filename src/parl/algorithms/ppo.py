"""Proximal policy optimisation (Schulman et al., 2017)."""

import torch
from torch import Tensor

from parl.algorithms.base import Classic, per_row
from parl.algorithms.descent import adam, descend
from parl.algorithms.distributions import Categorical, Gaussian, distribution
from parl.core import Model


class PPO(Classic):
    """Proximal policy optimisation with a clipped objective, for discrete or continuous actions.

    Args:
        model: Has `policy(obs)` for logits, and `value(obs)`. If it has `policy_and_value(obs)`,
            that is used where both are needed, so that shared layers run once.
        clip_param: How far from 1 the ratio of new to old probability may move and still gain.
        value_loss_coef: The weight of the value loss.
        entropy_coef: The weight of the entropy bonus.
        initial_lr: The learning rate, until `learn` is given another.
        eps: Adam's epsilon.
        max_grad_norm: The norm at which the gradient is clipped.
        use_clipped_value_loss: Clip the values' change by `clip_param` too.
        norm_adv: Standardise the advantages of each batch.
        continuous_action: `policy` gives a Gaussian's mean and std in place of logits.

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
        >>> alg = parl.algorithms.PPO(ActorCritic())
        >>> obs, returns = torch.randn(8, 4), torch.ones(8)
        >>> values, actions, logprobs, entropies = alg.sample(obs)
        >>> losses = alg.learn(obs, actions, values, returns, logprobs, returns - values)
    """

    def __init__(
        self,
        model: Model,
        clip_param: float = 0.1,
        value_loss_coef: float = 0.5,
        entropy_coef: float = 0.01,
        initial_lr: float = 2.5e-4,
        eps: float = 1e-5,
        max_grad_norm: float = 0.5,
        use_clipped_value_loss: bool = True,
        norm_adv: bool = True,
        continuous_action: bool = False,
    ) -> None:
        super().__init__(model, "policy", "value")
        self.clip_param = clip_param
        self.value_loss_coef = value_loss_coef
        self.entropy_coef = entropy_coef
        self.max_grad_norm = max_grad_norm
        self.use_clipped_value_loss = use_clipped_value_loss
        self.norm_adv = norm_adv
        self.continuous_action = continuous_action
        self.optimizer = adam(model.parameters(), initial_lr, eps)

    def learn(
        self,
        batch_obs: Tensor,
        batch_action: Tensor,
        batch_value: Tensor,
        batch_return: Tensor,
        batch_logprob: Tensor,
        batch_adv: Tensor,
        lr: float | None = None,
    ) -> tuple[float, float, float]:
        """Take one gradient step, and return the value loss, the policy loss and the entropy.

        Args:
            batch_obs: The states.
            batch_action: The action taken in each.
            batch_value: The values that `sample` gave then.
            batch_return: The returns that the values should predict.
            batch_logprob: The log-probs that `sample` gave then.
            batch_adv: The actions' advantages.
            lr: A new learning rate, from this step on.
        """
        rows, clip = len(batch_obs), self.clip_param
        policy, values = self._policy_and_value(batch_obs)
        values = per_row(values, rows, "the model's value")

        advantages = self._numbers(batch_adv, rows, "batch_adv")
        if self.norm_adv and rows > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        logprobs = policy.logprob(self._tensor(batch_action))
        ratios = (logprobs - self._numbers(batch_logprob, rows, "batch_logprob")).exp()
        bounded = ratios.clamp(1 - clip, 1 + clip)
        action_loss = -torch.minimum(ratios * advantages, bounded * advantages).mean()

        returns = self._numbers(batch_return, rows, "batch_return")
        errors = (values - returns).square()
        if self.use_clipped_value_loss:
            before = self._numbers(batch_value, rows, "batch_value")
            errors = errors.maximum((values.clamp(before - clip, before + clip) - returns).square())
        value_loss = errors.mean() / 2

        with torch.set_grad_enabled(bool(self.entropy_coef)):
            entropy = policy.entropy().mean()
        loss = action_loss + self.value_loss_coef * value_loss - self.entropy_coef * entropy
        descend(self.optimizer, loss, self.max_grad_norm, lr)
        return value_loss.item(), action_loss.item(), entropy.item()

    @torch.no_grad()
    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Draw actions, and return the values, the actions, their log-probs and the entropies."""
        policy, values = self._policy_and_value(obs)
        actions = policy.sample()
        return values, actions, policy.logprob(actions), policy.entropy()

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        """Give the likeliest action for each row."""
        return distribution(self.model.policy(self._tensor(obs)), self.continuous_action).mode()

    @torch.no_grad()
    def value(self, obs: Tensor) -> Tensor:
        """Give the states' values."""
        values: Tensor = self.model.value(self._tensor(obs))
        return values

    def _policy_and_value(self, obs: Tensor) -> tuple[Categorical | Gaussian, Tensor]:
        model, obs = self.model, self._tensor(obs)
        if hasattr(model, "policy_and_value"):  # it runs shared layers once
            output, values = model.policy_and_value(obs)
        else:
            output, values = model.policy(obs), model.value(obs)
        return distribution(output, self.continuous_action), values
