"""A program's log, on standard output and in the folder that `set_dir` names.

Write to it with `debug`, `info`, `warning` and `error`, which are those of a `logging.Logger`.
"""

import logging
import os
import sys
from pathlib import Path

_FORMAT = logging.Formatter(
    "[%(asctime)s %(filename)s:%(lineno)d] %(levelname)s %(message)s", "%m-%d %H:%M:%S"
)

# Outside logging's tree, so that it and the program's other logging do not affect each other.
_logger = logging.Logger("parl.utils", logging.DEBUG)
_screen = logging.StreamHandler(sys.stdout)
_screen.setFormatter(_FORMAT)
_logger.addHandler(_screen)
_folder: str | None = None

debug, info, warning, error = _logger.debug, _logger.info, _logger.warning, _logger.error


def set_level(level: int | str) -> None:
    """Leave out messages below a level, on the screen and in the file.

    Args:
        level: One of `logging`'s levels, or its name.

    Example:
        >>> from parl.utils import logger
        >>> logger.set_level("WARNING")
        >>> logger.info("this is not shown")
    """
    for handler in _logger.handlers:
        handler.setLevel(level)


def set_dir(dirname: str | os.PathLike[str]) -> None:
    """Also write the log to `log.log` in a folder, in place of any earlier folder.

    Args:
        dirname: The folder, made if need be. What it holds is kept, and its log is added to.

    Example:
        >>> from pathlib import Path
        >>> from parl.utils import logger
        >>> logger.set_dir("logs")
        >>> Path("logs/log.log").exists()
        True
    """
    global _folder
    Path(dirname).mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(Path(dirname, "log.log"), encoding="utf-8")
    file.setFormatter(_FORMAT)
    file.setLevel(_screen.level)
    for earlier in _logger.handlers[1:]:
        _logger.removeHandler(earlier)
        earlier.close()
    _logger.addHandler(file)
    _folder = os.fspath(dirname)


def get_dir() -> str | None:
    """Give the log's folder, or None if none has been set.

    Example:
        >>> from parl.utils import logger
        >>> logger.set_dir("logs")
        >>> logger.get_dir()
        'logs'
    """
    return _folder


def auto_set_dir(action: str | None = None) -> str:
    """Set the log's folder to `train_log/` and the main script's name, and return it.

    Args:
        action: Ignored: whatever it says, nothing is deleted.

    Example:
        >>> from parl.utils import logger
        >>> logger.auto_set_dir().startswith("train_log")
        True
    """
    script = getattr(sys.modules["__main__"], "__file__", "main")
    set_dir(folder := str(Path("train_log", Path(script).stem)))
    return folder
