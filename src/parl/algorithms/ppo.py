"""Proximal policy optimisation (Schulman et al., 2017)."""

import torch
from torch import Tensor

from parl.algorithms.base import Classic, per_row
from parl.algorithms.descent import adam, descend
from parl.algorithms.distributions import Categorical, Gaussian, distribution
from parl.core import Model


class PPO(Classic):
    """The model's `policy` gives logits, or with `continuous_action` a mean and a std."""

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
        """One step. Returns the values' loss, the actions' loss and the entropy."""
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
        """The values, the actions, their log-probs and the entropies."""
        policy, values = self._policy_and_value(obs)
        actions = policy.sample()
        return values, actions, policy.logprob(actions), policy.entropy()

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        return distribution(self.model.policy(self._tensor(obs)), self.continuous_action).mode()

    @torch.no_grad()
    def value(self, obs: Tensor) -> Tensor:
        values: Tensor = self.model.value(self._tensor(obs))
        return values

    def _policy_and_value(self, obs: Tensor) -> tuple[Categorical | Gaussian, Tensor]:
        model, obs = self.model, self._tensor(obs)
        if hasattr(model, "policy_and_value"):  # it runs shared layers once
            output, values = model.policy_and_value(obs)
        else:
            output, values = model.policy(obs), model.value(obs)
        return distribution(output, self.continuous_action), values
