"""Calling a score function, for one answer or for a file of them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, SupportsFloat

from parl.errors import ParlError
from parl.swarm.event_loop import run_to_end
from parl.tasks.family import Task
from parl.tasks.scoring import default_score, measures

Score = Callable[[Task, str], object]


async def scored(score: Score, task: Task, answer: str | None) -> float | None:
    """From 0 to 1, or None where the function cannot judge. No answer earns 0."""
    if answer is None:
        return 0.0
    try:
        value = score(task, answer)
        value = await value if inspect.isawaitable(value) else value
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ParlError(f"the score function failed on task {task.id}: {cause}") from error
    if value is None:
        return None
    if not (isinstance(value, SupportsFloat) and 0 <= float(value) <= 1):
        raise ParlError(f"the score of task {task.id} is {value!r}; it must be from 0 to 1")
    return float(value)


def grade(
    tasks: Sequence[Task], responses: Mapping[str, str], score: Score | None = None
) -> dict[str, Any]:
    """Each figure is a mean over the tasks that have it. A user's `score` replaces ours."""

    async def figures_of(task: Task) -> dict[str, float]:
        value = await scored(score or default_score, task, responses.get(task.id))
        figures = {} if score else measures(task, responses.get(task.id, ""))
        return figures if value is None else figures | {"score": value}

    async def of_all() -> dict[str, dict[str, float]]:
        return {task.id: await figures_of(task) for task in tasks}

    per_task = run_to_end(of_all())
    names = dict.fromkeys(name for figures in per_task.values() for name in figures)
    means = {name: fmean(f[name] for f in per_task.values() if name in f) for name in names}
    counts = {"tasks": len(tasks), "unanswered": len(tasks) - len(responses)}
    return means | counts | {"per_task": per_task}
