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
    """Evolution strategies: learning from the returns of randomly perturbed weights.

    Noise is named by its seed, so that actors send back two numbers for each trial.

    Args:
        model: Any policy with a `forward`. It need not be differentiable.
        lr: Adam's learning rate.
        sigma: The std of the noise on the weights.
        weight_decay: The weight of an L2 penalty.

    Example:
        >>> import parl, torch
        >>> class Policy(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 2)
        ...     def forward(self, obs):
        ...         return self.layer(obs)
        >>> alg = parl.algorithms.ES(Policy(), lr=0.01)
        >>> def trial(seed, sign):
        ...     with alg.perturbed(seed, sign):
        ...         return alg.predict(torch.ones(4)).sum().item()  # in place of an episode
        >>> seeds = [0, 1, 2]
        >>> norm = alg.learn(seeds, torch.tensor([[trial(s, 1), trial(s, -1)] for s in seeds]))
    """

    def __init__(
        self, model: Model, lr: float, sigma: float = 0.05, weight_decay: float = 0.005
    ) -> None:
        super().__init__(model, "forward")
        if not sigma > 0:
            raise UsageError(f"sigma must be above 0, not {sigma}")
        self.sigma, self.weight_decay = sigma, weight_decay
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimizer = adam(self._parameters, lr)

    @contextmanager
    def perturbed(self, seed: int, sign: int) -> Iterator[None]:
        """Within a `with` block, set the weights to θ + sign·sigma·noise, the noise of `seed`."""
        centre = parameters_to_vector(self._parameters).detach()
        self._set(centre + sign * self.sigma * self._noise(seed))
        try:
            yield
        finally:
            self._set(centre)

    def learn(self, seeds: Sequence[int], returns: Tensor) -> float:
        """Take one step on the ranks of the returns, and return the gradient's norm.

        Args:
            seeds: Those that were tried.
            returns: A row for each seed: its return with sign +1, then with −1.
        """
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
