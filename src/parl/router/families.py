"""Families of labels whose columns look alike, of equal size. Each gets a specialist."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_STARTS, _ROUNDS = 10, 10


def find_families(columns: Tensor, targets: Tensor, count: int) -> list[list[int]]:
    """By k-means on each label's mean column. `columns` is (B, D), and `targets` (B, labels).

    A family's most typical label comes first.
    """
    labels = normalize(targets.T @ columns)
    best, best_fit = [], -torch.inf
    for _ in range(_STARTS):
        centres = labels[torch.randperm(len(labels))[:count]]
        for _ in range(_ROUNDS):
            families = _shared_out(labels @ centres.T)
            sums = torch.stack([labels[family].sum(dim=0) for family in families])
            centres = normalize(sums)
        if (fit := float(sums.norm(dim=1).sum())) > best_fit:
            best, best_fit = families, fit
    return sorted(best)


def _shared_out(likeness: Tensor) -> list[list[int]]:
    """The closest pairs go first, and sizes differ by one at most."""
    labels, count = likeness.shape
    least, spare = divmod(labels, count)
    families: list[list[int]] = [[] for _ in range(count)]
    placed = set()
    for pair in likeness.flatten().argsort(descending=True, stable=True).tolist():
        label, family = pair // count, families[pair % count]
        if label not in placed and len(family) < least + (spare > 0):
            spare -= len(family) == least
            family.append(label)
            placed.add(label)
    return families
