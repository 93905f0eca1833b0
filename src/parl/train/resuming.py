"""What the warm start and RL share: holding the folder and resuming."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from parl.config.context import TrainingRun
from parl.config.moved import task_digests
from parl.models.cpu import is_quick_at_bfloat16
from parl.runs import migrations
from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder


@contextmanager
def holding(run: TrainingRun, command: str) -> Iterator[RunFolder]:
    noted: dict[str, object] = {"tasks": task_digests(run.settings)}
    if not run.out.exists:
        noted["rounds_products"] = is_quick_at_bfloat16()
    with run.out.claim(command, run.resume, run.overrides, **noted):
        run.out.write_config(run.settings.model_dump())
        yield run.out


def pick_up(folder: RunFolder, load: Callable[[Path], None], keep: int) -> Progress:
    """Go back to the last checkpoint, which `load` is given, or to the start."""
    progress = folder.checkpoints.progress()
    if progress.step:
        load(folder.checkpoints.find("last"))
    folder.checkpoints.tidy(keep)
    folder.rewind(progress.step)
    return migrations.with_start(progress, folder)
