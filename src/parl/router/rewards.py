"""The reward for choices of specialists. `active` is (G, B, N): G choices for each of B columns."""

from torch import Tensor


def r_perf(logprobs: Tensor, targets: Tensor) -> Tensor:
    """The chance of the right label, which is the expected F1 of a label drawn from the model."""
    return (logprobs.exp() * targets).sum(dim=-1) / targets.sum(dim=-1)


def r_parallel(active: Tensor, usefulness: Tensor, cap: float) -> Tensor:
    """Pays for woken specialists that have something to say, up to the cap.

    `usefulness` (B, N) lies in [0, 1]. One that works more than the mean is paid that much less.
    """
    usage = _usage(active)
    balance = (usage.mean() / usage.clamp(min=1e-6)).clamp(max=1)
    return ((active * usefulness * balance).sum(dim=-1) / cap).clamp(max=1)


def r_finish(active: Tensor, is_labelled: Tensor, cap: float) -> Tensor:
    """1 for a labelled column, less three penalties: for waking none, for waking more than the
    cap, and for each woken specialist as far as it is woken whatever the column.

    That last is 0 up to the usage that the cap allows each, and 1 for one that is always awake.
    """
    count = active.sum(dim=-1)
    allowed = min(cap / active.shape[-1], 0.99)
    blindness = (active * (_usage(active) - allowed).clamp(min=0) / (1 - allowed)).sum(dim=-1) / cap
    excess = (count - cap).clamp(min=0) / max(active.shape[-1] - cap, 1)
    return is_labelled * (1 - (count == 0).float() - excess - blindness)


def critical_path(active: Tensor, costs: Tensor) -> Tensor:
    """The primary, which costs 1, waits for the slowest of the specialists, which run at once."""
    return 1 + (active * costs).amax(dim=-1)


def _usage(active: Tensor) -> Tensor:
    return active.flatten(0, -2).float().mean(dim=0)
