"""How long work reports its progress."""

from collections.abc import Callable, Mapping

# Told the phase, how much of it is done, its length, and the latest metrics.
Observer = Callable[[str, int, int, Mapping[str, float]], None]


def unobserved(phase: str, done: int, total: int, metrics: Mapping[str, float]) -> None:
    """The observer for when nobody watches."""
