"""Evolution strategies with mirrored noise and centred ranks (Salimans et al., 2017)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from parl.algorithms.base import Classic
from parl.algorithms.descent import adam, descend
from parl.core import Model
from parl.errors import UsageError


class ES(Classic):
    """Noise is named by its seed, so that actors send back two numbers for each trial."""

    def __init__(
        self, model: Model, lr: float, sigma: float = 0.05, weight_decay: float = 0.005
    ) -> None:
        super().__init__(model, "forward")
        if not sigma > 0:
            raise UsageError(f"sigma must be above 0, not {sigma}")
        self.sigma, self.weight_decay = sigma, weight_decay
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimizer = adam(self._parameters, lr)

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        output: Tensor = self.model(self._tensor(obs))
        return output

    @contextmanager
    def perturbed(self, seed: int, sign: int) -> Iterator[None]:
        """Within the block, the weights are θ + sign·sigma·noise."""
        centre = parameters_to_vector(self._parameters).detach()
        self._set(centre + sign * self.sigma * self._noise(seed))
        try:
            yield
        finally:
            self._set(centre)

    def learn(self, seeds: Sequence[int], returns: Tensor) -> float:
        """Each seed has a row of returns, with sign +1 and −1. Gives the gradient's norm."""
        returns = torch.as_tensor(returns)
        if returns.shape != (len(seeds), 2) or not len(seeds):
            raise UsageError(f"returns needs shape ({len(seeds)}, 2), not {tuple(returns.shape)}")
        ranks = _centred_ranks(returns.flatten()).view(-1, 2)
        weights = parameters_to_vector(self._parameters)
        ascent = torch.zeros_like(weights)
        for seed, (plus, minus) in zip(seeds, ranks.tolist(), strict=True):
            ascent.add_(self._noise(seed), alpha=(plus - minus) / returns.numel())
        descend(self.optimizer, self.weight_decay * weights.square().sum() / 2 - ascent @ weights)
        return float(ascent.norm())

    def _noise(self, seed: int) -> Tensor:
        size = sum(parameter.numel() for parameter in self._parameters)
        generator = torch.Generator().manual_seed(int(seed))
        return torch.randn(size, generator=generator).to(self._first_parameter)

    @torch.no_grad()
    def _set(self, weights: Tensor) -> None:
        pieces = weights.split([parameter.numel() for parameter in self._parameters])
        for parameter, piece in zip(self._parameters, pieces, strict=True):
            parameter.copy_(piece.view_as(parameter))


def _centred_ranks(values: Tensor) -> Tensor:
    """From −0.5 to 0.5. Ties share a rank, so that equal returns move nothing."""
    _, group, counts = values.unique(return_inverse=True, return_counts=True)
    ranks: Tensor = (counts.cumsum(0) - (counts + 1) / 2)[group]
    return ranks / (len(values) - 1) - 0.5
