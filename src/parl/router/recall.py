"""A specialist's memory of labelled columns: kernel ridge regression onto its own labels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from parl.router.columns import END_TOKEN, FIRST_COLUMN_TOKEN, TABLE_TOKEN

MOST_REMEMBERED = 2048
_STRANGERS = 4  # for each column of its own
_TOKEN_WEIGHTS = {END_TOKEN: 1.0, TABLE_TOKEN: 0.5, FIRST_COLUMN_TOKEN: 0.25}
_RIDGE = 0.02


class Recall(nn.Module):
    """Beside its own columns it keeps the strangers that look most like them."""

    keys: Tensor
    weights: Tensor
    own_effects: Tensor

    def __init__(self, capacity: int, size: int, labels: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(capacity, len(_TOKEN_WEIGHTS) * size))
        self.register_buffer("weights", torch.zeros(capacity, labels))
        self.register_buffer("own_effects", torch.zeros(capacity))

    @staticmethod
    def capacity(own: int, columns: int) -> int:
        return min(own * (1 + _STRANGERS), columns, MOST_REMEMBERED)

    def fit(self, tokens: Tensor, targets: Tensor) -> None:
        """`targets` are zero for every label that is another specialist's."""
        is_own, capacity = targets.any(dim=1), len(self.keys)
        own, strangers = is_own.nonzero()[:, 0], (~is_own).nonzero()[:, 0]
        own = own[torch.randperm(len(own))[: max(MOST_REMEMBERED // 2, capacity - len(strangers))]]
        ends = tokens[:, END_TOKEN]
        likeness = torch.cat([(part @ ends[own].T).amax(dim=1) for part in ends.split(4096)])
        rows = torch.cat([own, strangers[likeness[strangers].topk(capacity - len(own)).indices]])
        keys = _keys(tokens[rows])
        kernel = _likeness(keys.double(), keys.double())
        inverse = torch.linalg.inv(kernel + _RIDGE * torch.eye(capacity))
        self.keys.copy_(keys)
        self.weights.copy_(inverse @ targets[rows].double())
        self.own_effects.copy_(1 / inverse.diagonal() - _RIDGE)

    def columns(self) -> Tensor:
        """The remembered ones without their tables, each of length 1."""
        return normalize(self.keys[:, : self.keys.shape[1] // len(_TOKEN_WEIGHTS)])

    def forward(self, tokens: Tensor, leave_out: bool = False) -> Tensor:
        """A vote for each label, near 1 for a sure one and near 0 for a wrong one.

        With `leave_out`, a remembered column gets the votes of a memory fitted without it. So in
        training the memory is no better than it will be on new tables.
        """
        likeness = _likeness(_keys(tokens), self.keys)
        votes = likeness @ self.weights
        if leave_out:
            most, nearest = likeness.max(dim=1)
            effects = self.own_effects[nearest] * (most > 1 - 1e-4)
            votes -= effects[:, None] * self.weights[nearest]
        return votes


def _keys(tokens: Tensor) -> Tensor:
    parts = [weight**0.5 * tokens[:, place] for place, weight in _TOKEN_WEIGHTS.items()]
    scaled: Tensor = torch.cat(parts, dim=1) / tokens.shape[-1] ** 0.5
    return scaled


def _likeness(keys: Tensor, others: Tensor) -> Tensor:
    """A Gaussian kernel."""
    lengths = keys.square().sum(dim=1)[:, None] + others.square().sum(dim=1)
    return (keys @ others.T - lengths / 2).exp()
