"""The demo's mix of tasks, its tool and its demonstrations."""

from functools import partial
from random import Random

from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Tool, ToolError
from parl.tasks.family import Demonstration, HeldOutSplit, Task, TaskFamily
from parl.tasks.scoring import Table
from parl.toys.demo import scripts, wording
from parl.toys.demo.drawing import draw_request
from parl.toys.demo.request import DECLINED, FIELDS, Request, fact
from parl.toys.geo.family import Kind, exact_score

KINDS = {
    "wide": Kind(0.08, range(20, 33)),
    "medium": Kind(0.12, range(scripts.FEW + 1, 20)),
    "short": Kind(0.22, range(2, scripts.FEW + 1)),
    "list": Kind(0.15, range(2, 17)),
    "narrow": Kind(0.3),
    "outside": Kind(0.13),
    "reworded": Kind(0, range(1, 7)),
    "unfamiliar": Kind(0, range(1, scripts.FEW + 1)),
}
_WORDINGS = {"reworded": wording.reworded, "unfamiliar": wording.unfamiliar}
# Wider tables ask for the same choice, and take several times as long to sample.
_WIDEST_IN_RL = 8
_SINGLE_SHARE = 0.3
# Of the others, on every kind of task: demonstrations show how to delegate, and RL finds when.
_DELEGATING_SHARE = 0.25
# The share of a warm start over which tables grow to their full width.
_CURRICULUM_SHARE = 0.5


def demo() -> TaskFamily:
    tools = [Tool(lookup)]
    return TaskFamily(
        system_prompt="Answer from looked-up facts.",
        tools=tools,
        subagent_tools=tools,
        training_task=_training_task,
        held_out_tasks=_held_out_tasks,
        score=exact_score,
        demonstration=_demonstration,
    )


# Async, so that it runs without a thread and the order of results never depends on timing.
async def lookup(name: str, fields: list[str]) -> str:
    """Facts about a place, with ` | ` between them. A city has country, population and timezone.
    A country has population, capital, currency and continent."""
    if not fields or not set(fields) <= set(FIELDS):
        raise ToolError(f"the fields are {', '.join(FIELDS)}")
    return " | ".join(fact(name, field) for field in fields)


def draw_task(rng: Random, split: str, kind: str, width: int) -> tuple[Task, Request | None]:
    if kind == "outside":
        question = wording.outside_question(rng, split)
        return Task(_id(question), question, DECLINED, kind, 1, splittable=False), None
    request = draw_request(rng, split, kind, width)
    question = _WORDINGS.get(kind, wording.question)(request, rng)
    rows = list(map(request.row, request.names))
    answer = rows[0][request.fields[0]] if request.is_one_fact else Table([request.noun], rows)
    can_gain = bool(request.of_country) and width > 1
    # For a few rows, both ways take about as long.
    splittable = None if can_gain and width <= scripts.FEW else can_gain
    return Task(_id(question), question, answer, kind, width=width, splittable=splittable), request


def _id(question: str) -> str:
    return f"demo-{derive_seed(question):016x}"


def _training_task(rng: Random, progress: float) -> Task:
    kind = rng.choice([kind for kind in KINDS if kind != "reworded"])
    return draw_task(rng, "train", kind, min(rng.choice(KINDS[kind].widths), _WIDEST_IN_RL))[0]


def _held_out_tasks(split: HeldOutSplit, rng: Random, per_kind: int) -> list[Task]:
    return [
        draw_task(rng, split, name, kind.widths[index % len(kind.widths)])[0]
        for name, kind in KINDS.items()
        for index in range(per_kind)
    ]


def _demonstration(rng: Random, progress: float) -> Demonstration:
    grown = (progress / _CURRICULUM_SHARE) ** 2
    (kind,) = rng.choices(list(KINDS), [each.share for each in KINDS.values()])
    width = min(rng.choice(KINDS[kind].widths), 3 + int(KINDS["wide"].widths[-1] * grown))
    task, request = draw_task(rng, "train", kind, width)
    is_single = rng.random() < _SINGLE_SHARE
    delegates = not is_single and rng.random() < _DELEGATING_SHARE
    way = scripts.delegating if delegates else scripts.alone
    script = partial(way, request) if request else scripts.declining
    return Demonstration(task, script, scripts.subagent, subagents_taught=2, is_single=is_single)
