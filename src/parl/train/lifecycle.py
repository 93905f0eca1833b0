"""What the warm start and RL share: claiming the folder and resuming."""

from collections.abc import Iterator
from contextlib import contextmanager

from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder
from parl.train.learners import Learner
from parl.train.recipe import Plan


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
