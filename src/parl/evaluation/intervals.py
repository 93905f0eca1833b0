"""95% confidence intervals for means over tasks, or over seeds."""

from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_T_DRAWS = 1_000_000


def wilson(values: Sequence[float]) -> tuple[float, float]:
    """For values from 0 to 1. It errs wide, and has a width even when every task is solved."""
    n, mean = len(values), fmean(values)
    centre = mean + _Z**2 / (2 * n)
    spread = _Z * (mean * (1 - mean) / n + _Z**2 / (4 * n**2)) ** 0.5
    scale = 1 + _Z**2 / n
    return max((centre - spread) / scale, 0.0), min((centre + spread) / scale, 1.0)


def student(values: Sequence[float]) -> tuple[float, float]:
    """For a few seeds, where the bootstrap is far too narrow. NumPy has no quantiles of t, so
    they come from seeded draws, within 1%."""
    draws = np.random.default_rng(0).standard_t(len(values) - 1, _T_DRAWS)
    spread = float(np.percentile(abs(draws), 95)) * stdev(values) / len(values) ** 0.5
    return fmean(values) - spread, fmean(values) + spread


def bootstrap(values: Sequence[float]) -> tuple[float, float]:
    """The percentile bootstrap, seeded so that the same values give the same interval."""
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES)
    means = draws @ distinct / len(values)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
