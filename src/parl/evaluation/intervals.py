"""95% confidence intervals for means over tasks."""

from collections.abc import Sequence
from statistics import NormalDist, fmean

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


def of_scores(values: Sequence[float]) -> tuple[float, float]:
    """Wilson's interval where it holds, and else the bootstrap's."""
    return wilson(values) if all(0 <= value <= 1 for value in values) else bootstrap(values)


def wilson(values: Sequence[float]) -> tuple[float, float]:
    """For values from 0 to 1. It errs wide, and has a width even when every task is solved."""
    n, mean = len(values), fmean(values)
    centre = mean + _Z**2 / (2 * n)
    spread = _Z * (mean * (1 - mean) / n + _Z**2 / (4 * n**2)) ** 0.5
    scale = 1 + _Z**2 / n
    return max((centre - spread) / scale, 0.0), min((centre + spread) / scale, 1.0)


def bootstrap(values: Sequence[float]) -> tuple[float, float]:
    """The percentile bootstrap, seeded so that the same values give the same interval."""
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES)
    means = draws @ distinct / len(values)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
