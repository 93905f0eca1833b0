"""A run's checkpoints: the last few and the best."""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from parl.errors import ParlError
from parl.files import atomic

_NAME = re.compile(r"step-(\d+)")
_PROGRESS = "progress.json"


@dataclass(frozen=True)
class Progress:
    """How far a run has come. It lies inside each checkpoint, so the two cannot disagree."""

    step: int = 0
    best_step: int | None = None
    best_value: float | None = None
    # Of the model before RL, which every later best is held against.
    start_value: float | None = None
    start_score: float | None = None

    def after(self, step: int, value: float | None = None, score: float = 0.0) -> "Progress":
        """The progress at a later step, which validation may have given a value and a score.

        The best has the highest value of the steps that do not lose to the start. The start itself
        is the best only while all that were validated have lost to it.
        """
        if value is None:
            return replace(self, step=step)
        if step == 0:
            return Progress(start_value=value, start_score=score)
        is_highest = self.best_value is None or value >= self.best_value
        if is_highest and not self._loses_to_the_start(value, score):
            return replace(self, step=step, best_step=step, best_value=value)
        return replace(self, step=step, best_step=self.best_step or 0)

    def _loses_to_the_start(self, value: float, score: float) -> bool:
        """Not if it solves more: a model that fails the hard tasks is cheap on the easy ones."""
        if self.start_value is None or self.start_score is None:
            return False
        return value < self.start_value and score <= self.start_score


def step_name(step: int) -> str:
    return f"step-{step:06d}"


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def steps(self) -> list[int]:
        names = (_NAME.fullmatch(path.name) for path in self._directory.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def progress(self) -> Progress:
        steps = self.steps()
        if not steps:
            return Progress()
        path = self._path(steps[-1])
        try:
            return Progress(**json.loads((path / _PROGRESS).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(path, error) from None

    def find(self, name: str) -> Path:
        """The checkpoint called `best`, `last` or `step-N`. Unvalidated, the best is the last."""
        steps = self.steps()
        if not any(steps) and self.progress().best_step is None:
            raise ParlError(f"{self._directory.parent} has no checkpoint yet")
        step: int | None = None
        if name == "last":
            step = steps[-1]
        elif name == "best":
            step = self.progress().best_step
            step = steps[-1] if step is None else step
        elif numbered := _NAME.fullmatch(name):
            step = int(numbered[1])
        if step is None or step not in steps:
            choices = ", ".join(["best", "last", *map(step_name, steps)])
            raise ParlError(f"there is no checkpoint {name!r}; choose from {choices}")
        return self._path(step)

    def save(self, progress: Progress, write: Callable[[Path], None], keep: int) -> None:
        with atomic.new_directory(self._path(progress.step)) as directory:
            write(directory)
            (directory / _PROGRESS).write_text(json.dumps(asdict(progress)))
        self.tidy(keep)

    def tidy(self, keep: int) -> None:
        """Remove what is no longer kept, and point the links `best` and `last` anew."""
        for leftover in self._directory.glob(f".step-*{atomic.PARTIAL}"):
            shutil.rmtree(leftover)
        steps, best_step = self.steps(), self.progress().best_step or 0
        for step in steps[:-1]:
            # The start is kept only for as long as nothing has done better.
            if step != best_step and (step in steps[:-keep] or step == 0):
                atomic.remove_directory(self._path(step))
        for name in ("best", "last"):
            # Only a convenience for `from_pretrained`, and not every file system has links.
            with suppress(OSError, ParlError):
                target = self.find(name).name
                link = self._directory / name
                if link.is_dir() and not link.is_symlink():  # a copy, as zip makes of a link
                    atomic.remove_directory(link)
                link.unlink(missing_ok=True)
                link.symlink_to(target, target_is_directory=True)

    def _path(self, step: int) -> Path:
        return self._directory / step_name(step)


def damaged(checkpoint: Path, cause: Exception) -> ParlError:
    return ParlError(
        f"the checkpoint {checkpoint} is damaged ({cause}); move it away to use the one before"
    )
