"""TensorBoard events, in the logger's folder. If it has none, `auto_set_dir` gives it one."""

import atexit
from typing import Any

from parl.errors import require
from parl.utils import logger

_writers: dict[str, Any] = {}


def add_scalar(tag: str, scalar_value: Any, global_step: int | None = None, **more: Any) -> None:
    """Record a number for TensorBoard.

    Args:
        tag: The curve's name.
        scalar_value: The number.
        global_step: Its place on the x-axis.
        **more: Passed to torch's `SummaryWriter.add_scalar`.

    Example:
        >>> from parl.utils import summary
        >>> summary.add_scalar("train/return", 9.5, global_step=100)
    """
    _writer().add_scalar(tag, scalar_value, global_step, **more)


def add_histogram(tag: str, values: Any, global_step: int | None = None, **more: Any) -> None:
    """Record a distribution for TensorBoard.

    Args:
        tag: The histogram's name.
        values: An array or tensor of samples.
        global_step: The step that they belong to.
        **more: Passed to torch's `SummaryWriter.add_histogram`.

    Example:
        >>> import numpy as np
        >>> from parl.utils import summary
        >>> summary.add_histogram("actions", np.array([0.1, 0.4, 0.4]), global_step=100)
    """
    _writer().add_histogram(tag, values, global_step, **more)


def flush() -> None:
    """Write the pending events to disk.

    Example:
        >>> from parl.utils import summary
        >>> summary.add_scalar("loss", 0.3, global_step=1)
        >>> summary.flush()
    """
    for writer in _writers.values():
        writer.flush()


@atexit.register
def close() -> None:
    """Write the pending events and close their files. This also happens at exit.

    Example:
        >>> from parl.utils import summary
        >>> summary.add_scalar("loss", 0.3, global_step=1)
        >>> summary.close()
    """
    while _writers:
        _writers.popitem()[1].close()


def _writer() -> Any:
    folder = logger.get_dir() or logger.auto_set_dir()
    if folder not in _writers:
        require("tensorboard", extra="rl")
        from torch.utils.tensorboard import SummaryWriter

        _writers[folder] = SummaryWriter(folder)
    return _writers[folder]
