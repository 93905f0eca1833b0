"""How much better each episode of a group did than its siblings."""

from collections.abc import Sequence
from statistics import mean

# Added to a deviation before dividing by it, so that near-ties stay small.
EPSILON = 1e-4


def centred(values: Sequence[float]) -> list[float]:
    baseline = mean(values)  # exact, so that ties give exactly 0
    return [value - baseline for value in values]
