"""Distributions of actions. torch's own cost more to build than a small network does to run."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from parl.algorithms.base import chosen

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        self.logprobs = logits.log_softmax(dim=-1)

    def sample(self) -> Tensor:
        """The first to ring of exponential clocks, as in `torch.multinomial` but unchecked."""
        return (self.logprobs.exp() / torch.empty_like(self.logprobs).exponential_()).argmax(dim=-1)

    def mode(self) -> Tensor:
        return self.logprobs.argmax(dim=-1)

    def logprob(self, actions: Tensor) -> Tensor:
        return chosen(self.logprobs, actions)

    def entropy(self) -> Tensor:
        finite = self.logprobs.clamp(min=torch.finfo(self.logprobs.dtype).min)  # masked actions
        return -(self.logprobs.exp() * finite).sum(dim=-1)


class Gaussian:
    """Independent dimensions, whose log-probs and entropies are summed."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self._mean, self._log_std = mean, log_std.expand_as(mean)

    def sample(self) -> Tensor:
        return self._mean + self._log_std.exp() * torch.randn_like(self._mean)

    def mode(self) -> Tensor:
        return self._mean

    def logprob(self, actions: Tensor) -> Tensor:
        noise = (actions.reshape_as(self._mean) - self._mean) / self._log_std.exp()
        return -(0.5 * noise.square() + self._log_std + _HALF_LOG_2PI).sum(dim=-1)

    def entropy(self) -> Tensor:
        return (self._log_std + 0.5 + _HALF_LOG_2PI).sum(dim=-1)

    def squashed_logprob(self, before_tanh: Tensor) -> Tensor:
        """Of tanh(x)."""
        return self.logprob(before_tanh) - _log_slope_of_tanh(before_tanh).sum(dim=-1)

    def squashed_sample(self) -> tuple[Tensor, Tensor]:
        """tanh of a sample, and its log-prob, which is quicker to find from the noise."""
        noise = torch.randn_like(self._mean)
        before_tanh = torch.addcmul(self._mean, self._log_std.exp(), noise)
        of_noise = -0.5 * noise.square() - _HALF_LOG_2PI
        logprobs = of_noise - self._log_std - _log_slope_of_tanh(before_tanh)
        return before_tanh.tanh(), logprobs.sum(dim=-1)


def _log_slope_of_tanh(x: Tensor) -> Tensor:
    """This form of log(1 − tanh²x) stays finite where tanh rounds to ±1."""
    return 2 * (math.log(2) - x - softplus(-2 * x))


def distribution(output: Any, continuous: bool) -> Categorical | Gaussian:
    """From logits, or from a mean and a std."""
    if continuous:
        mean, std = output
        return Gaussian(mean, std.log())
    return Categorical(output)
