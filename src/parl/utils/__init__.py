"""The helpers that programs written for PaddlePaddle PARL import."""

from parl.utils import logger, rl_utils, scheduler, summary, time_stat, window_stat
from parl.utils import summary as tensorboard
from parl.utils.csv_logger import CSVLogger
from parl.utils.replay_memory import ReplayMemory

__all__ = [
    "CSVLogger",
    "ReplayMemory",
    "get_gpu_count",
    "logger",
    "rl_utils",
    "scheduler",
    "summary",
    "tensorboard",
    "time_stat",
    "window_stat",
]


def get_gpu_count() -> int:
    """Count the CUDA devices that torch can see.

    Example:
        >>> from parl.utils import get_gpu_count
        >>> device = "cuda" if get_gpu_count() else "cpu"
    """
    import torch

    return torch.cuda.device_count()
