"""A specialist's memory of labelled columns: kernel ridge regression onto its own labels."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from parl.router.columns import END_TOKEN, FIRST_COLUMN_TOKEN, TABLE_TOKEN
from parl.router.settings import InputSettings

MOST_REMEMBERED = 2048
SHARPNESS = 15.0  # which turns votes into about calibrated logits
_STRANGERS = 4  # for each column of its own
_TOKEN_WEIGHTS = {END_TOKEN: 1.0, TABLE_TOKEN: 0.5, FIRST_COLUMN_TOKEN: 0.25}
_RIDGE = 0.02
_AT_ONCE = 4096


class Recall(nn.Module):
    """Beside its own columns it keeps the strangers that look most like them."""

    keys: Tensor
    weights: Tensor
    own_effects: Tensor

    def __init__(self, capacity: int, size: int, labels: int, profile_size: int = 0) -> None:
        super().__init__()
        self._size = size
        width = len(_TOKEN_WEIGHTS) * size + profile_size
        self.register_buffer("keys", torch.zeros(capacity, width))
        self.register_buffer("weights", torch.zeros(capacity, labels))
        self.register_buffer("own_effects", torch.zeros(capacity))

    @classmethod
    def of(cls, tokens: Tensor, targets: Tensor, settings: InputSettings) -> Self:
        """One memory for all labels, of the columns that have one."""
        known = targets.any(dim=1)
        capacity = min(int(known.sum()), 2 * MOST_REMEMBERED)
        recall = cls(capacity, settings.size, targets.shape[1], settings.profile_size)
        recall.fit(tokens[known], targets[known])
        return recall

    @staticmethod
    def capacity(own: int, columns: int) -> int:
        return min(own * (1 + _STRANGERS), columns, MOST_REMEMBERED)

    def fit(self, tokens: Tensor, targets: Tensor) -> None:
        """`targets` are zero for every label that is another specialist's."""
        is_own, capacity = targets.any(dim=1), len(self.keys)
        own, strangers = is_own.nonzero()[:, 0], (~is_own).nonzero()[:, 0]
        own = own[torch.randperm(len(own))[: max(MOST_REMEMBERED // 2, capacity - len(strangers))]]
        ends = tokens[:, END_TOKEN]
        likeness = torch.cat([(part @ ends[own].T).amax(dim=1) for part in ends.split(_AT_ONCE)])
        rows = torch.cat([own, strangers[likeness[strangers].topk(capacity - len(own)).indices]])
        keys = _keys(tokens[rows], self._size)
        kernel = _likeness(keys.double(), keys.double())
        inverse = torch.linalg.inv(kernel + _RIDGE * torch.eye(capacity))
        self.keys.copy_(keys)
        self.weights.copy_(inverse @ targets[rows].double())
        self.own_effects.copy_(1 / inverse.diagonal() - _RIDGE)

    def columns(self) -> Tensor:
        """The remembered ones without their tables, each of length 1."""
        return normalize(self.keys[:, : self._size])

    def forward(self, tokens: Tensor, leave_out: bool = False) -> Tensor:
        """A vote for each label, near 1 for a sure one and near 0 for a wrong one.

        With `leave_out`, a remembered column gets the votes of a memory fitted without it. So in
        training the memory is no better than it will be on new tables.
        """
        likeness = _likeness(_keys(tokens, self._size), self.keys)
        votes = likeness @ self.weights
        if leave_out:
            most, nearest = likeness.max(dim=1)
            effects = self.own_effects[nearest] * (most > 1 - 1e-4)
            votes -= effects[:, None] * self.weights[nearest]
        return votes

    def in_parts(self, tokens: Tensor) -> Tensor:
        return torch.cat([self(part) for part in tokens.split(_AT_ONCE)])


def _keys(tokens: Tensor, size: int) -> Tensor:
    parts = [weight**0.5 * tokens[:, place, :size] for place, weight in _TOKEN_WEIGHTS.items()]
    scaled: Tensor = torch.cat([*parts, tokens[:, END_TOKEN, size:]], dim=1) / size**0.5
    return scaled


def _likeness(keys: Tensor, others: Tensor) -> Tensor:
    """A Gaussian kernel."""
    lengths = keys.square().sum(dim=1)[:, None] + others.square().sum(dim=1)
    return (keys @ others.T - lengths / 2).exp()
