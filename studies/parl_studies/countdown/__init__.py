"""Four-number Countdown, the task of APR (arXiv 2504.15466), at a size for a tiny model."""

from parl_studies.countdown.family import countdown, countdown_serial

__all__ = ["countdown", "countdown_serial"]
