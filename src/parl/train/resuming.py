"""What the warm start and RL share: claiming the folder and resuming."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from parl.config.context import RunContext
from parl.config.moved import task_digests
from parl.episode import Episode
from parl.models.half_weights import is_quick_at_bfloat16
from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder


@contextmanager
def claimed(run: RunContext, command: str) -> Iterator[RunFolder]:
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
    return _with_its_start(progress, folder)


def _with_its_start(progress: Progress, folder: RunFolder) -> Progress:
    """Up to format 3, only the trace kept how the model before RL had done."""
    trace = folder.traces("validation").get(0)
    if progress.start_value is not None or not (trace and folder.checkpoints.steps()):
        return progress
    with trace.open(encoding="utf-8") as lines:
        scored = [episode for episode in map(Episode.from_json, lines) if episode.score is not None]
    return replace(
        progress,
        best_value=progress.best_value if progress.best_step else None,
        start_value=fmean(episode.reward or 0.0 for episode in scored),
        start_score=fmean(episode.score or 0.0 for episode in scored),
    )
