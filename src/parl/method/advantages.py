"""How much better each episode of a group did than its siblings."""

from collections.abc import Sequence
from statistics import mean


def group_advantages(rewards: Sequence[float | None]) -> list[float | None]:
    """r − mean(r) over the episodes of one task.

    A missing reward has no advantage and is left out of the mean; under two rewards, none has.
    Nothing is divided by the deviation, which would blow near-ties up.
    """
    known = [reward for reward in rewards if reward is not None]
    if len(known) < 2:
        return [None] * len(rewards)
    baseline = mean(known)  # exact, so that ties give exactly 0
    return [None if reward is None else reward - baseline for reward in rewards]
