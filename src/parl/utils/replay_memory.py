"""The latest transitions, for off-policy learning, and their form on disk."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parl.errors import UsageError
from parl.files import atomic

Array = NDArray[Any]
FIELDS = ("obs", "action", "reward", "next_obs", "terminal")


class ReplayMemory:
    """A replay buffer of the latest transitions, for off-policy learning.

    Args:
        max_size: How many it keeps. The oldest are overwritten.
        obs_dim: The size or shape of an observation.
        act_dim: The size of a continuous action, or 0 for discrete actions.

    Example:
        >>> from parl.utils import ReplayMemory
        >>> memory = ReplayMemory(max_size=1000, obs_dim=2, act_dim=0)
        >>> memory.append([0.0, 0.1], 1, 1.0, [0.1, 0.2], False)
        >>> obs, action, reward, next_obs, terminal = memory.sample_batch(32)
        >>> len(memory), obs.shape
        (1, (32, 2))
    """

    def __init__(self, max_size: int, obs_dim: int | tuple[int, ...], act_dim: int) -> None:
        self.max_size = size = int(max_size)
        if size < 1:
            raise UsageError(f"max_size must be at least 1, not {max_size}")
        self.obs: Array = np.zeros((size, *np.atleast_1d(obs_dim)), np.float32)
        self.next_obs: Array = np.zeros(self.obs.shape, np.float32)
        self.action: Array = (
            np.zeros((size, act_dim), np.float32) if act_dim else np.zeros(size, np.int64)
        )
        self.reward: Array = np.zeros(size, np.float32)
        self.terminal: Array = np.zeros(size, bool)
        self.added = 0

    def append(
        self,
        obs: ArrayLike,
        act: ArrayLike,
        reward: ArrayLike,
        next_obs: ArrayLike,
        terminal: ArrayLike,
    ) -> None:
        """Store one transition."""
        self._extend(*(np.asarray(one)[None] for one in (obs, act, reward, next_obs, terminal)))

    def sample_batch(self, batch_size: int) -> tuple[Array, ...]:
        """Draw transitions with replacement, as arrays in the order of `append`'s arguments."""
        if not self.added:
            raise UsageError("the memory is empty")
        rows = np.random.randint(self.size(), size=batch_size)
        return tuple(getattr(self, name)[rows] for name in FIELDS)

    def size(self) -> int:
        """Count the transitions that it holds."""
        return min(self.added, self.max_size)

    __len__ = size

    def save(self, pathname: str | os.PathLike[str]) -> None:
        """Write an `.npz` file, oldest first. An interrupted save leaves the earlier one whole."""
        rows = np.arange(self.added - self.size(), self.added) % self.max_size
        with atomic.new_file(_with_suffix(pathname), shared=False) as file:
            np.savez(file, **{name: getattr(self, name)[rows] for name in FIELDS})

    def load(self, pathname: str | os.PathLike[str]) -> None:
        """Replace the transitions with a saved file's. Of more than fit, the latest are kept."""
        columns = self._shaped(*read_transitions(pathname))
        self.added = 0
        self._extend(*columns)

    def _extend(self, *columns: Array) -> None:
        shaped = [column[-self.max_size :] for column in self._shaped(*columns)]
        rows = np.arange(self.added, self.added + len(shaped[0])) % self.max_size
        for name, column in zip(FIELDS, shaped, strict=True):
            getattr(self, name)[rows] = column
        self.added += len(rows)

    def _shaped(self, *columns: Array) -> list[Array]:
        """Checked before anything is stored, since NumPy would broadcast a wrong shape."""
        shaped = []
        for name, column in zip(FIELDS, columns, strict=True):
            shape = getattr(self, name).shape[1:]
            if column.size != len(column) * np.prod(shape):
                raise UsageError(f"each {name} must have shape {shape}, not {column.shape[1:]}")
            shaped.append(column.reshape(len(column), *shape))
        return shaped


def read_transitions(pathname: str | os.PathLike[str]) -> list[Array]:
    path = Path(pathname) if Path(pathname).is_file() else _with_suffix(pathname)
    with path.open("rb") as file:
        try:
            saved = dict(np.lib.npyio.NpzFile(file))
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"{path} is not a whole .npz file of numbers: {error}") from None
    if missing := [name for name in FIELDS if name not in saved]:
        raise UsageError(f"{path} lacks the arrays {', '.join(missing)}")
    columns = [np.atleast_1d(saved[name]) for name in FIELDS]
    if len({len(column) for column in columns}) > 1:
        raise UsageError(f"{path}: its arrays differ in length: {list(map(len, columns))}")
    for name, column in zip(FIELDS, columns, strict=True):
        if column.dtype.kind not in "biuf" or not np.isfinite(column).all():
            raise UsageError(f"{path}: {name} must hold finite numbers")
    if "other" in saved:  # PaddlePaddle PARL saves its unused rows too, with a count and a position
        size, position = map(int, saved["other"])
        return [np.roll(column[:size], -position, axis=0) for column in columns]
    return columns


def _with_suffix(pathname: str | os.PathLike[str]) -> Path:
    return Path(f"{os.fspath(pathname).removesuffix('.npz')}.npz")
