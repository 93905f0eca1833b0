"""Statistics of the latest values."""

from collections import deque
from statistics import fmean
from typing import SupportsFloat


class WindowStat:
    """The mean, minimum and maximum of the latest values. `count` is of all values ever added.

    Args:
        window_size: How many values it keeps.

    Example:
        >>> from parl.utils.window_stat import WindowStat
        >>> returns = WindowStat(window_size=2)
        >>> for value in (10, 20, 40):
        ...     returns.add(value)
        >>> returns.mean, returns.count
        (30.0, 3)
    """

    def __init__(self, window_size: int) -> None:
        self._values: deque[float] = deque(maxlen=window_size)
        self.count = 0

    def add(self, obj: SupportsFloat) -> None:
        """Add a value. In a full window it pushes out the oldest."""
        self._values.append(float(obj))
        self.count += 1

    @property
    def mean(self) -> float | None:
        """The mean of the window, or None until there is a value."""
        return fmean(self._values.copy()) if self._values else None  # another thread may add

    @property
    def min(self) -> float | None:
        """The smallest value in the window, or None until there is one."""
        return min(self._values.copy(), default=None)

    @property
    def max(self) -> float | None:
        """The largest value in the window, or None until there is one."""
        return max(self._values.copy(), default=None)
