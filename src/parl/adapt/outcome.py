"""What adapting gained, on the rows that it held out."""

from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean
from typing import Any

from parl.adapt.family import cells_by_row, marks_of, wanted_of
from parl.adapt.search import Wording
from parl.config.settings import Settings
from parl.episode import Episode
from parl.evaluation.intervals import bootstrap
from parl.rollout.engine_pool import EnginePool
from parl.rollout.runner import RolloutRunner
from parl.runs.folder import RunFolder
from parl.tables.plain import job_of
from parl.tables.plan import Job, Plan
from parl.tasks.family import Task, TaskFamily

POLICIES = ("plain", "start", "adapted")


def plain_episodes(
    settings: Settings,
    family: TaskFamily,
    engines: EnginePool,
    job_for: Callable[[str], Job] = job_of,
) -> list[Episode]:
    tasks = _held_out(family)
    runner = RolloutRunner.of(settings, family, settings.subagent, engines.frozen)
    plans = {task.question: Plan(rows="all", columns=[job_for(task.kind)]) for task in tasks}
    return runner.roll_out(runner.plain(plans), tasks, settings.seed)


def outcome_of(folder: RunFolder, family: TaskFamily, plain: Sequence[Episode]) -> dict[str, Any]:
    """From the validations before and after training."""
    tasks, traces = _held_out(family), list(folder.traces("validation").values())
    start, adapted = (
        list(map(Episode.from_json, path.read_bytes().splitlines()))
        for path in (traces[0], traces[-1])
    )
    marks = {
        policy: list(map(marks_of, tasks, episodes))
        for policy, episodes in zip(POLICIES, (plain, start, adapted), strict=True)
    }
    by_row = {policy: _by_row(tasks, own) for policy, own in marks.items()}
    gains = [new - old for new, old in zip(by_row["adapted"], by_row["start"], strict=True)]
    columns = {
        task.kind: {policy: fmean(own[at]) for policy, own in marks.items()}
        | (Wording.of(adapted[at]) or Wording())._asdict()
        | {"before": (Wording.of(start[at]) or Wording())._asdict()}
        | {"changed": _changed(task, start[at], adapted[at])}
        for at, task in enumerate(tasks)
    }
    return {
        "kept": "adapted" if folder.checkpoints.progress().best_step else "start",
        "held_out_rows": len(gains),
        **{policy: fmean(own) for policy, own in by_row.items()},
        "gain": fmean(gains),
        "gain_interval": bootstrap(gains),
        "columns": columns,
    }


def _by_row(tasks: Sequence[Task], marks: Sequence[list[bool]]) -> list[float]:
    """The share of each row's checked cells that are right."""
    rows: dict[str, list[bool]] = {}
    for task, column in zip(tasks, marks, strict=True):
        for name, is_right in zip(wanted_of(task), column, strict=True):
            rows.setdefault(name, []).append(is_right)
    return list(map(fmean, rows.values()))


def _changed(task: Task, *episodes: Episode) -> list[dict[str, Any]]:
    """The held-out cells whose value differs after adapting."""
    before, after = (
        [
            {"value": cells[row].value if row in cells else "", "right": is_right}
            for row, is_right in zip(wanted_of(task), marks_of(task, episode), strict=True)
        ]
        for episode, cells in zip(episodes, map(cells_by_row, episodes), strict=True)
    )
    return [
        {"row": row, "wanted": wanted.text, "before": old, "after": new}
        for (row, wanted), old, new in zip(wanted_of(task).items(), before, after, strict=True)
        if old != new
    ]


def _held_out(family: TaskFamily) -> list[Task]:
    return family.held_out_tasks("validation", Random(0), 1)
