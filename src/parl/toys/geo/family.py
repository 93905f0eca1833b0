"""geo's mix of tasks, its tool and its score."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from random import Random

from parl.swarm.tools import Tool, ToolError
from parl.tasks.family import Demonstration, HeldOutSplit, Task, TaskFamily
from parl.tasks.scoring import Table, table_score
from parl.tasks.scoring.cells import Rule
from parl.toys.geo import scripts
from parl.toys.geo.atlas import load_atlas
from parl.toys.geo.drawing import draw_task


@dataclass(frozen=True)
class Kind:
    share: float  # of training
    widths: range = range(1, 2)


KINDS = {
    "wide": Kind(0.3, range(6, 13)),
    "medium": Kind(0.2, range(2, 6)),
    "mixed": Kind(0.2, range(1, 9)),
    "deep": Kind(0.1),
    "narrow": Kind(0.2),
}

# Demonstrations delegate at this rate on every kind of task: they show how, and RL finds when.
DELEGATING_SHARE = 0.125
ALONE_SHARE = 0.1
# The share of a warm start over which tables grow to their full width.
CURRICULUM_SHARE = 0.3


def geo(
    kinds: Mapping[str, Kind] = KINDS,
    delegating_share: float = DELEGATING_SHARE,
    counting: bool = True,
) -> TaskFamily:
    tools = [Tool(lookup)]
    return TaskFamily(
        system_prompt="Answer from looked-up facts. Write a table as a header line and then "
        "a line for each place, with | between cells.",
        tools=tools,
        subagent_tools=tools,
        training_task=lambda rng, progress: _training_task(kinds, rng),
        held_out_tasks=partial(_held_out_tasks, kinds),
        score=exact_score,
        calls_per_turn=1,
        demonstration=partial(_demonstration, kinds, delegating_share, counting),
        multi_call_script=scripts.multi_call,
    )


# Async, so that it runs without a thread and the order of results never depends on timing.
async def lookup(name: str, field: str) -> str:
    """One fact, once per turn. A city has country, population and timezone. A country has
    capital, currency, continent, neighbours, largest neighbour and smallest neighbour."""
    value = load_atlas().facts.get((name, field))
    if value is None:
        raise ToolError(f"no {field} is known for {name}")
    return f"{name}, {field}: {value}"


def _training_task(kinds: Mapping[str, Kind], rng: Random, max_width: int | None = None) -> Task:
    (name,) = rng.choices(list(kinds), [kind.share for kind in kinds.values()])
    width = rng.choice(kinds[name].widths)
    return draw_task(rng, "train", name, min(width, max_width or width))


def _held_out_tasks(
    kinds: Mapping[str, Kind], split: HeldOutSplit, rng: Random, per_kind: int
) -> list[Task]:
    return [
        draw_task(rng, split, name, kind.widths[index % len(kind.widths)])
        for name, kind in kinds.items()
        for index in range(per_kind)
    ]


def _demonstration(
    kinds: Mapping[str, Kind], delegating_share: float, counting: bool, rng: Random, progress: float
) -> Demonstration:
    task = _training_task(kinds, rng, max_width=2 + int(10 * progress / CURRICULUM_SHARE))
    serial, delegating = (
        partial(script, counting=counting) for script in (scripts.serial, scripts.delegating)
    )
    if rng.random() < ALONE_SHARE:
        return Demonstration(task, serial, subagent=None)
    return Demonstration(task, delegating if rng.random() < delegating_share else serial, serial)


def exact_score(task: Task, answer: str) -> float:
    if isinstance(task.answer, Table):
        return table_score(answer, task.answer)
    return float(any(Rule().accepts(answer, gold) for gold in (task.answer, *task.aliases)))
