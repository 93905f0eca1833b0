"""What the warm start and RL share: claiming the folder, resuming, and reporting progress."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder
from parl.train.learners import Learner
from parl.train.recipe import Plan

# Told the phase, how much of it is done, its length, and the latest metrics.
Observer = Callable[[str, int, int, Mapping[str, float]], None]


def unobserved(phase: str, done: int, total: int, metrics: Mapping[str, float]) -> None:
    """The observer for when nobody watches."""


@contextmanager
def claimed(plan: Plan, command: str) -> Iterator[RunFolder]:
    with plan.folder.claim(command, plan.resume, plan.overrides):
        plan.folder.write_config(plan.settings.model_dump())
        yield plan.folder


def pick_up(folder: RunFolder, learner: Learner, keep: int) -> Progress:
    """Put the learner and the folder back to the last checkpoint, or to the start."""
    progress = folder.checkpoints.progress()
    if folder.checkpoints.steps():
        learner.load_checkpoint(folder.checkpoints.find("last"))
    folder.checkpoints.tidy(keep)
    folder.rewind(progress.step)
    return progress
