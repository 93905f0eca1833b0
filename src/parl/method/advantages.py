"""How much better each episode of a group did than its siblings."""

from collections.abc import Sequence
from statistics import mean, pstdev

# Rewards that differ by less than this are near-ties, which dividing would blow up.
_LEAST_DEVIATION = 0.05


def centred(values: Sequence[float]) -> list[float]:
    baseline = mean(values)  # exact, so that ties give exactly 0
    return [value - baseline for value in values]


def deviation(values: Sequence[float]) -> float:
    """To divide by: never so small that a near-tie would teach as much as a real difference."""
    return max(pstdev(values) if values else 0.0, _LEAST_DEVIATION)
