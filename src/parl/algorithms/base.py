"""What the algorithms share: checking a model and a batch."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from parl.core import Algorithm, Model
from parl.errors import UsageError


class Transitions(NamedTuple):
    obs: Tensor
    action: Tensor
    reward: Tensor  # (B,)
    next_obs: Tensor
    terminal: Tensor  # (B,), 1 where nothing follows. A time limit is not terminal.

    def targets(self, next_values: Tensor, gamma: float) -> Tensor:
        return self.reward + gamma * (1 - self.terminal) * next_values


class Classic(Algorithm):
    """The model stays on its device, and inputs are moved to it."""

    def __init__(self, model: Model, *needs: str) -> None:
        if not isinstance(model, Model):
            raise UsageError(f"model must be a parl.Model, not a {type(model).__name__}")
        super().__init__(model)
        for name in needs:
            if getattr(type(model), name, None) is getattr(Model, name, None):
                raise UsageError(f"{type(self).__name__} needs a model with the method {name}")
        if (first := next(model.parameters(), None)) is None:
            raise UsageError("the model has no parameters to learn")
        self._first_parameter = first

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        """Give the output of the model's `forward`."""
        output: Tensor = self.model(self._tensor(obs))
        return output

    def _tensor(self, value: Any) -> Tensor:
        return torch.as_tensor(value, device=self._first_parameter.device)

    def _numbers(self, value: Any, rows: int, name: str) -> Tensor:
        return per_row(self._tensor(value), rows, name).to(self._first_parameter.dtype)

    def _transitions(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any
    ) -> Transitions:
        return Transitions(
            self._tensor(obs),
            self._tensor(action),
            self._numbers(reward, len(obs), "reward"),
            self._tensor(next_obs),
            self._numbers(terminal, len(obs), "terminal"),
        )


def per_row(values: Tensor, rows: int, name: str) -> Tensor:
    """(B,) and (B, 1) both become (B,), so that nothing broadcasts to (B, B)."""
    if values.numel() != rows:
        raise UsageError(
            f"{name} needs one number for each of {rows} rows, but has shape {tuple(values.shape)}"
        )
    return values.reshape(rows)


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """Each row's value at its action."""
    return values.gather(1, per_row(actions, len(values), "action").long()[:, None])[:, 0]


def fraction(name: str, value: float) -> float:
    if value is None or not 0 <= value <= 1:
        raise UsageError(f"{name} must be between 0 and 1, not {value}")
    return value


def target_copy(model: Model) -> Model:
    return copy.deepcopy(model).requires_grad_(False)
