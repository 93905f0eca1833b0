"""Requests as tasks. They come without documents, so it is the plan that is scored."""

from collections.abc import Mapping
from random import Random
from typing import Any

from parl.corpus.documents import Document
from parl.episode import Episode
from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.swarm.settings import DECLINE, FILL_TABLE
from parl.tables.collection import Collection
from parl.tasks.family import Demonstration, HeldOutSplit, Task, TaskFamily
from parl.tasks.requests import draw_request
from parl.tasks.scoring import default_score

_KIND = "request"
_FREE_WORDING = ("key", "question", "query")


def requests() -> TaskFamily:
    return TaskFamily(
        system_prompt="Plan the table that answers the request.",
        tools=[],
        subagent_tools=[],
        training_task=lambda rng, progress: _draw(rng, "train"),
        held_out_tasks=_held_out,
        score=_score,
        demonstration=_demonstration,
        collection=Collection([Document("blank", "blank", "")]),
    )


def _draw(rng: Random, split: str, is_wider: bool = False) -> Task:
    request = draw_request(rng, split, is_wider)
    plan = request.plan.model_dump(exclude_defaults=True) if request.plan else {}
    return Task(f"{request.kind}-{rng.getrandbits(48):012x}", request.text, plan, _KIND)


def _held_out(split: HeldOutSplit, rng: Random, count: int) -> list[Task]:
    return [_draw(rng, split) for _ in range(count)]


def _demonstration(rng: Random, progress: float) -> Demonstration:
    task = _draw(rng, "train", is_wider=progress == 1)  # as it is in the drill updates

    def script(prompt: str) -> Turns:
        yield write_call(FILL_TABLE if task.answer else DECLINE, **task.answer)

    return Demonstration(task, script, None)


def _score(task: Task, response: str, episode: Episode) -> float:
    """A user's own tasks are scored by their answers."""
    if task.kind != _KIND:
        return default_score(task, response)
    calls = episode.orchestrator.calls
    return float(bool(calls) and _gist(calls[0].arguments) == _gist(task.answer))


def _gist(plan: Mapping[str, Any]) -> dict[str, Any]:
    gist = {name: value for name, value in plan.items() if name not in _FREE_WORDING}
    return gist | {"columns": list(map(_gist, plan.get("columns", ())))}
