"""Returns and advantages of one segment of an episode, on arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parl.errors import UsageError


def calc_discount_sum_rewards(rewards: ArrayLike, gamma: float) -> NDArray[np.float64]:
    """Compute the discounted return from each step on.

    Args:
        rewards: Those of consecutive steps of one episode.
        gamma: The discount.

    Example:
        >>> from parl.utils.rl_utils import calc_discount_sum_rewards
        >>> calc_discount_sum_rewards([1, 1, 1], gamma=0.5).tolist()
        [1.75, 1.5, 1.0]
    """
    sums = np.array(rewards, np.float64)
    for t in reversed(range(len(sums) - 1)):
        sums[t] += gamma * sums[t + 1]
    return sums


def calc_gae(
    rewards: ArrayLike, values: ArrayLike, next_value: ArrayLike, gamma: float, lam: float
) -> NDArray[np.float64]:
    """Compute each step's advantage by generalised advantage estimation (GAE).

    Args:
        rewards: Those of consecutive steps of one episode.
        values: The value of the state before each step.
        next_value: That of the state after the last step, or 0 if that is terminal.
        gamma: The discount.
        lam: From 0 for one-step errors to 1 for whole returns less the values.

    Example:
        >>> from parl.utils.rl_utils import calc_gae
        >>> calc_gae([1, 1], values=[0.5, 0.5], next_value=0, gamma=1.0, lam=0.5).tolist()
        [1.25, 0.5]
    """
    rewards, values = np.ravel(rewards), np.append(values, next_value)
    if len(values) != len(rewards) + 1:
        raise UsageError(f"{len(rewards)} rewards need as many values, and one next value")
    return calc_discount_sum_rewards(rewards + gamma * values[1:] - values[:-1], gamma * lam)
