"""The weights of the auxiliary rewards over training."""


def linear(start: float, end: float, progress: float) -> float:
    """From start to end as progress goes from 0 to 1, and constant outside that."""
    return start + (end - start) * min(max(progress, 0.0), 1.0)


def three_phase(progress: float) -> tuple[float, float]:
    """Aegir's weights for r_parallel and r_finish."""
    if progress < 0.3:
        return 0.3, 0.1
    if progress < 0.7:
        return 0.1, 0.3
    return 0.05, 0.05
