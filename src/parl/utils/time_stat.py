"""How long the latest runs of a `with` block took."""

import time
from typing import Self

from parl.utils.window_stat import WindowStat


class TimeStat(WindowStat):
    """A timer for `with` blocks, with the `mean`, `min` and `max` seconds of the latest runs.

    Args:
        window_size: How many runs those cover.

    Example:
        >>> from parl.utils.time_stat import TimeStat
        >>> timer = TimeStat(window_size=10)
        >>> with timer:
        ...     total = sum(range(1000))
        >>> timer.count, timer.mean >= 0
        (1, True)
    """

    def __init__(self, window_size: int = 1) -> None:
        super().__init__(window_size)

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        return self

    def __exit__(self, *error: object) -> None:
        self.add(time.perf_counter() - self._started)
