"""geo's tasks, its tool and its score."""

from functools import partial
from random import Random

from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Tool, ToolError
from parl.tasks.family import Demonstration, HeldOutSplit, Task, TaskFamily
from parl.tasks.geo import scripts
from parl.tasks.geo.atlas import CITY_FIELDS, COUNTRY_FIELDS, NEIGHBOUR_FIELDS, load_atlas
from parl.tasks.geo.query import Form, Query
from parl.tasks.scoring import Table, table_score
from parl.tasks.scoring.cells import Rule

WIDTHS = {"wide": range(6, 13), "medium": range(2, 6)}
TRAINING_SHARES = {"wide": 0.4, "medium": 0.2, "deep": 0.15, "narrow": 0.25}

# Demonstrations delegate at this rate on every kind of task: they show how, and RL finds when.
DELEGATING_SHARE = 0.125
ALONE_SHARE = 0.1
# The share of a warm start over which tables grow to their full width.
CURRICULUM_SHARE = 0.3


def geo(delegating_share: float = DELEGATING_SHARE) -> TaskFamily:
    tools = [Tool(lookup)]
    return TaskFamily(
        system_prompt="Answer from looked-up facts. Write a table as a header line and then "
        "a line for each city, with | between cells.",
        tools=tools,
        subagent_tools=tools,
        training_task=_training_task,
        held_out_tasks=_held_out_tasks,
        score=_score,
        calls_per_turn=1,
        demonstration=partial(_demonstration, delegating_share),
        multi_call_script=scripts.multi_call,
    )


def geo_for_pretrained() -> TaskFamily:
    """A warm start of a few hundred episodes needs more of them to show delegation."""
    return geo(delegating_share=0.3)


# Async, so that it runs without a thread and the order of results never depends on timing.
async def lookup(name: str, field: str) -> str:
    """One fact, once per turn. A city has country, population and timezone. A country has
    capital, currency, continent, largest neighbour and smallest neighbour."""
    value = load_atlas().facts.get((name, field))
    if value is None:
        raise ToolError(f"no {field} is known for {name}")
    return f"{name}, {field}: {value}"


def _training_task(rng: Random, max_width: int = max(WIDTHS["wide"])) -> Task:
    (kind,) = rng.choices(list(TRAINING_SHARES), list(TRAINING_SHARES.values()))
    width = min(rng.choice(WIDTHS[kind]), max_width) if kind in WIDTHS else 1
    return _draw_task(rng, "train", kind, width)


def _held_out_tasks(split: HeldOutSplit, rng: Random, per_kind: int) -> list[Task]:
    tasks = []
    for kind in TRAINING_SHARES:
        widths = WIDTHS.get(kind, range(1, 2))
        tasks += [_draw_task(rng, split, kind, widths[i % len(widths)]) for i in range(per_kind)]
    return tasks


def _demonstration(delegating_share: float, rng: Random, progress: float) -> Demonstration:
    task = _training_task(rng, max_width=2 + int(10 * progress / CURRICULUM_SHARE))
    if rng.random() < ALONE_SHARE:
        return Demonstration(task, scripts.serial, subagent=None)
    orchestrator = scripts.delegating if rng.random() < delegating_share else scripts.serial
    return Demonstration(task, orchestrator, subagent=scripts.serial)


def _score(task: Task, answer: str) -> float:
    if isinstance(task.answer, Table):
        return table_score(answer, task.answer)
    return float(any(Rule().accepts(answer, gold) for gold in (task.answer, *task.aliases)))


def _draw_task(rng: Random, split: str, kind: str, width: int) -> Task:
    atlas = load_atlas()
    form, path = _draw_request(rng, kind)
    values: dict[str, list[str]] = {}
    while len(values) < width:
        city = rng.choice(atlas.cities[split])
        if found := atlas.follow(city, path):
            values[city] = found
    answer: Table | str
    if form is Form.TABLE:
        columns = ("city", *path)
        rows = [dict(zip(columns, (city, *values[city]), strict=True)) for city in values]
        answer = Table(["city"], rows)
    else:
        answer = values[city][-1]
    question = str(Query(form, path, tuple(values)))
    alone = width * len(path) + 1
    delegated = 1 + (len(path) + 1) + 1  # assign, the sub-agent's look-ups and reply, answer
    return Task(f"geo-{derive_seed(question):016x}", question, answer, kind, min(alone, delegated))


def _draw_request(rng: Random, kind: str) -> tuple[Form, tuple[str, ...]]:
    two_look_ups = ("country", rng.choice(COUNTRY_FIELDS))
    if kind == "deep":
        borders = rng.choices(NEIGHBOUR_FIELDS, k=rng.randint(1, 2))
        return Form.VALUE, ("country", *borders, two_look_ups[1])
    if kind == "narrow":
        one_look_up = (rng.choice(CITY_FIELDS),)
        return rng.choice(
            [(Form.VALUE, one_look_up), (Form.VALUE, two_look_ups), (Form.TABLE, two_look_ups)]
        )
    return Form.TABLE, two_look_ups
