"""Calling a score function, for one episode or for a file of answers."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any, SupportsFloat

from parl.episode import Episode, StopReason, Transcript, Turn
from parl.errors import Halt, Outage, ParlError
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.secrets import without_secrets
from parl.tasks.family import Task
from parl.tasks.scoring import default_score, measures
from parl.tasks.trl_rewards import BatchScore

Score = Callable[..., object]
_AT_ONCE = 64
LEFT_OUT = "the score function gave None"


async def grade_episode(
    score: Score, task: Task, episode: Episode, environment: object = None
) -> None:
    """Give the episode its score, or the reason why it has none. No answer earns 0.

    The function takes the task and the answer, and `episode` or `environment` if it has such a
    parameter. With the latter it is asked also without an answer, since the state may be right.
    """
    offered = {"episode": episode} | ({} if environment is None else {"environment": environment})
    try:
        more = {
            name: value
            for name, value in offered.items()
            if name in inspect.signature(score).parameters
        }
        if (answer := episode.orchestrator.answer) is None and "environment" not in more:
            episode.score = 0.0
            return
        value = score(task, answer or "", **more)
        value = await value if inspect.isawaitable(value) else value
    except Halt:
        raise
    except Outage as outage:
        episode.unscored_because = without_secrets(str(outage))
        return
    except Exception as error:
        cause = without_secrets(f"{type(error).__name__}: {error}")
        raise ParlError(f"the score function failed on task {task.id}: {cause}") from error
    if isinstance(value, Mapping):
        value, episode.parts = _from_parts(value, task)
    if value is None:
        episode.unscored_because = LEFT_OUT
    elif isinstance(value, SupportsFloat) and math.isfinite(value):
        episode.score = float(value)
    else:
        raise ParlError(f"the score of task {task.id} is {value!r}; it must be a finite number")


async def grade_group(score: BatchScore, task: Task, episodes: Sequence[Episode]) -> None:
    """One call of the function grades all that have an answer."""
    answered = [episode for episode in episodes if episode.orchestrator.answer is not None]
    batch = cache(lambda: asyncio.create_task(score.of_group(task, answered)))
    places = {id(episode): place for place, episode in enumerate(answered)}

    async def own(task: Task, response: str, episode: Episode) -> object:
        return (await batch())[places[id(episode)]]

    for episode in episodes:
        await grade_episode(own, task, episode)


def with_unanswered_last(episodes: list[Episode]) -> list[Episode]:
    """Where scores fall below 0, giving no answer must not beat trying: it earns the lowest."""
    lowest = min((episode.score or 0.0 for episode in episodes), default=0.0)
    for episode in episodes:
        if episode.orchestrator.answer is None and episode.score == 0:
            episode.score = lowest
    return episodes


def _from_parts(given: Mapping[Any, Any], task: Task) -> tuple[object, dict[str, float]]:
    """The part called `score`; or else the mean, unless a part is None."""
    parts = {}
    for name, value in given.items():
        if isinstance(value, SupportsFloat) and math.isfinite(value):
            parts[str(name)] = float(value)
        elif value is not None:
            raise ParlError(f"the part {name!r} of task {task.id}'s score is not a number")
    if "score" in given:
        return parts.pop("score", None), parts
    if not all(0 <= value <= 1 for value in parts.values()):
        raise ParlError(
            f"the score of task {task.id} has parts outside 0 to 1, so it needs one named `score`"
        )
    return fmean(parts.values()) if parts and len(parts) == len(given) else None, parts


def grade(
    tasks: Sequence[Task], responses: Mapping[str, str], score: Score | None = None
) -> dict[str, Any]:
    """Each figure is a mean over the tasks that have it. A user's `score` replaces ours.

    `unscored_because` is there if a judge or a service failed.
    """
    room = asyncio.Semaphore(_AT_ONCE)
    failures: dict[str, str] = {}

    async def figures_of(task: Task) -> dict[str, float]:
        response = responses.get(task.id)
        turns = [] if response is None else [Turn(response)]
        said = Transcript("orchestrator", "", task.question, turns, response, StopReason.ANSWERED)
        episode = Episode(task.id, task.kind, said)
        async with room:
            await grade_episode(score or default_score, task, episode)
        if episode.unscored_because and episode.unscored_because != LEFT_OUT:
            failures[task.id] = episode.unscored_because
        figures = episode.parts if score else measures(task, response or "")
        return figures if episode.score is None else figures | {"score": episode.score}

    results = run_to_end(gather(map(figures_of, tasks)))
    per_task = {task.id: figures for task, figures in zip(tasks, results, strict=True)}
    names = dict.fromkeys(name for figures in results for name in figures)
    means = {name: fmean(f[name] for f in results if name in f) for name in names}
    counts = {"tasks": len(tasks), "unanswered": len(tasks) - len(responses)}
    counts["unscored"] = sum("score" not in figures for figures in results)
    causes = [failures[task.id] for task in tasks if task.id in failures]
    failure = {"unscored_because": causes[0]} if causes else {}
    return means | counts | failure | {"per_task": per_task}
