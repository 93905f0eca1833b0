"""The staged reward and critical steps on tensors, under open-parl's names."""

import math

import torch
from torch import Tensor, nn

from parl.method.reward import staged_parts
from parl.method.schedules import linear


class PARLReward(nn.Module):
    """The staged reward on tensors: λ·r_parallel + (1 − λ)·success·quality, with λ annealed.

    Per-episode arguments have shape (B,). Shape (B, 1) and scalars are taken to mean the same.

    Args:
        lambda_init: λ at step 0.
        lambda_final: λ from `total_training_steps` on.
        total_training_steps: The steps over which λ moves linearly between the two.
        device: Where `anneal_lambda` puts its result. Rewards stay on their inputs' device.

    Example:
        >>> import parl, torch
        >>> reward = parl.PARLReward(lambda_init=0.1, total_training_steps=100)
        >>> r_parallel, success, quality = torch.tensor([[0.25], [1.0], [0.8]])
        >>> reward(r_parallel, success, quality, training_step=0)
        tensor([0.7450])
        >>> reward(r_parallel, success, quality, training_step=100)
        tensor([0.8000])
    """

    def __init__(
        self,
        lambda_init: float = 0.1,
        lambda_final: float = 0.0,
        total_training_steps: int = 10000,
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__()
        _check_finite(lambda_init=lambda_init, lambda_final=lambda_final)
        _check_positive(total_training_steps=total_training_steps)
        self.lambda_init = lambda_init
        self.lambda_final = lambda_final
        self.total_training_steps = total_training_steps
        self.device = device

    def anneal_lambda(self, training_step: int) -> Tensor:
        """Give λ at a training step, as a 0-d tensor."""
        return torch.tensor(self._lambda(training_step), device=self.device)

    def compute_instantiation_reward(
        self, num_subagents: Tensor, max_subagents: int = 100
    ) -> Tensor:
        """Compute r_parallel: the number of sub-agents as a share of the maximum, at most 1."""
        _check_finite(num_subagents=num_subagents)
        _check_positive(max_subagents=max_subagents)
        return (torch.as_tensor(num_subagents) / max_subagents).clamp(0, 1)

    def compute_task_quality(
        self, trajectory_features: Tensor, success_indicators: Tensor
    ) -> Tensor:
        """Compute quality: the mean over the features' last axis times success, within [0, 1]."""
        if not trajectory_features.is_floating_point():
            trajectory_features = trajectory_features.float()
        quality, success = _per_episode(
            trajectory_features=trajectory_features.mean(dim=-1), success=success_indicators
        )
        return (quality * success).clamp(0, 1)

    def forward(
        self, r_parallel: Tensor, success: Tensor, task_quality: Tensor, training_step: int
    ) -> Tensor:
        """Compute each episode's reward from its terms, with the λ of `training_step`."""
        r_parallel, success, task_quality = _per_episode(
            r_parallel=r_parallel, success=success, task_quality=task_quality
        )
        parallel, task = staged_parts(
            self._lambda(training_step), r_parallel, success * task_quality
        )
        return parallel + task

    def compute_full_reward(
        self,
        num_subagents: Tensor,
        trajectory_features: Tensor,
        success: Tensor,
        training_step: int,
        max_subagents: int = 100,
    ) -> dict[str, Tensor]:
        """Compute the reward and its terms from the episodes' raw figures.

        Args:
            num_subagents: How many each episode started.
            trajectory_features: (B, F) measures, whose mean is an episode's quality.
            success: From 0 to 1, for each episode.
            training_step: The step that sets λ.
            max_subagents: The number at which r_parallel reaches 1.

        Returns:
            `total_reward`, its summands `instantiation_component` and `task_component`, and
            `r_parallel`, `task_quality` and `lambda_aux`.
        """
        r_parallel, quality = _per_episode(
            num_subagents=self.compute_instantiation_reward(num_subagents, max_subagents),
            trajectory_features=self.compute_task_quality(trajectory_features, success),
        )
        # The quality already has success as a factor.
        parallel, task = staged_parts(self._lambda(training_step), r_parallel, quality)
        return {
            "total_reward": parallel + task,
            "r_parallel": r_parallel,
            "task_quality": quality,
            "lambda_aux": self.anneal_lambda(training_step),
            "instantiation_component": parallel,
            "task_component": task,
        }

    def _lambda(self, training_step: int) -> float:
        _check_finite(training_step=training_step)
        progress = float(training_step) / self.total_training_steps
        return linear(self.lambda_init, self.lambda_final, progress)


class CriticalStepsMetric(nn.Module):
    """Critical steps on tensors: Σ over stages of (the orchestrator's + the slowest sub-agent's).

    Args:
        orchestration_overhead: What a stage costs the orchestrator when `main_steps` is None.

    Example:
        >>> import parl, torch
        >>> main_steps, sub_steps = torch.tensor([1, 1]), torch.tensor([[3, 2, 3], [0, 0, 0]])
        >>> parl.CriticalStepsMetric()(main_steps, sub_steps)
        tensor(5)
    """

    def __init__(self, orchestration_overhead: float = 0.1) -> None:
        super().__init__()
        _check_finite(orchestration_overhead=orchestration_overhead)
        self.orchestration_overhead = orchestration_overhead

    def forward(self, main_steps: Tensor | None, sub_steps: Tensor) -> Tensor:
        """Count each episode's critical steps, as (B,). The axis B may be left out throughout.

        Args:
            main_steps: (B, T), the orchestrator's steps in each stage. None means the overhead.
            sub_steps: (B, T, N), the steps of each stage's sub-agents.
        """
        _check_finite(sub_steps=sub_steps)
        if sub_steps.dim() < 2:
            raise ValueError(f"sub_steps needs shape (..., T, N), not {tuple(sub_steps.shape)}")
        slowest = sub_steps.max(dim=-1).values if sub_steps.shape[-1] else sub_steps.sum(dim=-1)
        if main_steps is None:
            return (self.orchestration_overhead + slowest).sum(dim=-1)
        _check_finite(main_steps=main_steps)
        if main_steps.shape != slowest.shape:
            raise ValueError(
                f"sub_steps needs the shape of main_steps, {tuple(main_steps.shape)}, and one "
                f"more axis for the sub-agents, not {tuple(sub_steps.shape)}"
            )
        return (main_steps + slowest).sum(dim=-1)


def _per_episode(**values: Tensor) -> list[Tensor]:
    """The values in one shape, so that none broadcasts against another into a matrix."""
    _check_finite(**values)
    tensors = [torch.as_tensor(value) for value in values.values()]
    if len({tensor.shape for tensor in tensors if tensor.dim()}) > 1:
        tensors = [tensor.squeeze(-1) if tensor.dim() > 1 else tensor for tensor in tensors]
    if len({tensor.shape for tensor in tensors if tensor.numel() != 1}) > 1:
        shapes = ", ".join(f"{n} {tuple(t.shape)}" for n, t in zip(values, tensors, strict=True))
        raise ValueError(f"expected one value per episode in each, but got {shapes}")
    return tensors


def _check_finite(**values: Tensor | float) -> None:
    for name, value in values.items():
        if not torch.as_tensor(value).isfinite().all():
            raise ValueError(f"{name} contains NaN or infinity")


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive, not {value}")
