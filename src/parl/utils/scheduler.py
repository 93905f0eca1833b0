"""Values that change as training goes on. `step` advances first, and then gives the value."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from parl.errors import UsageError


class PiecewiseScheduler:
    """A value that changes at given steps and is constant between them.

    Args:
        scheduler_list: `(step, value)` pairs, with rising steps. Each value holds from its step
            on, and the first from the start.

    Example:
        >>> from parl.utils.scheduler import PiecewiseScheduler
        >>> lr = PiecewiseScheduler([(0, 0.1), (100, 0.01)])
        >>> lr.step(99), lr.step()
        (0.1, 0.01)
    """

    def __init__(self, scheduler_list: Sequence[tuple[int, float]]) -> None:
        self._starts = [start for start, _ in scheduler_list]
        self._values = [value for _, value in scheduler_list]
        if not self._starts or any(a >= b for a, b in pairwise(self._starts)):
            raise UsageError(f"the steps must rise, and there must be one: {self._starts}")
        self.cur_step = 0

    def step(self, step_num: int = 1) -> float:
        """Advance by `step_num` steps, and return the value there."""
        self.cur_step += step_num
        return self._values[max(bisect_right(self._starts, self.cur_step) - 1, 0)]


class LinearDecayScheduler:
    """A value that falls linearly to 0 and stays there.

    Args:
        start_value: The value at step 0.
        max_steps: The step at which it reaches 0.

    Example:
        >>> from parl.utils.scheduler import LinearDecayScheduler
        >>> epsilon = LinearDecayScheduler(1.0, max_steps=100)
        >>> epsilon.step(25), epsilon.step(500)
        (0.75, 0.0)
    """

    def __init__(self, start_value: float, max_steps: int) -> None:
        if not max_steps > 0:
            raise UsageError(f"max_steps must be above 0, not {max_steps}")
        self.start_value, self.max_steps = start_value, max_steps
        self.cur_step = 0

    def step(self, step_num: int = 1) -> float:
        """Advance by `step_num` steps, and return the value there."""
        self.cur_step = min(self.cur_step + step_num, self.max_steps)
        return self.start_value * (1 - self.cur_step / self.max_steps)
