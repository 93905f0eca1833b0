"""Work with follow-ups, on which it pays not to wait: where did each parcel end up?

A parcel goes by road to a port, and from there by sea. One worker can read the road's log and
another the sea's, one stop at a time. Every route has eight stops, so a long way by road leaves a
short one by sea, and nobody knows which parcel has which before looking.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from random import Random

from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Environment, Tool, ToolError
from parl.tasks.family import Demonstration, Task, TaskFamily
from parl.tasks.scoring import Table
from parl.toys.geo.atlas import SEPARATOR, load_atlas
from parl.toys.geo.family import exact_score

Logs = dict[str, dict[str, str]]  # by carrier and then by place, what became of the parcel there

_WIDTHS = range(3, 6)
_STOPS = 8
_QUESTION = "Tabulate the destination of the parcel from each city: "
_COLUMNS = ("city", "destination")
_NEXT, _PORT, _DELIVERED = ", next: ", ", port: ", ", delivered: "
# Half of the early demonstrations do not wait, or there would be too few to learn how.
_EARLY, _EARLY_SHARE, _LATE_SHARE = 0.8, 0.7, 0.25
_SUBAGENTS_TAUGHT_SHARE = 0.4  # of episodes; they would outweigh the orchestrator


def geo_parcels() -> TaskFamily:
    return TaskFamily(
        system_prompt="Trace by road, then by sea.",
        tools=[],
        subagent_tools=[Tool(road_log), Tool(sea_log)],
        training_task=lambda rng, progress: _draw(rng, "train"),
        held_out_tasks=lambda split, rng, count: [_draw(rng, split) for _ in range(count)],
        score=exact_score,
        demonstration=_demonstration,
        environment=lambda task: nullcontext(task.fields),
    )


async def road_log(name: str, logs: Environment[Logs]) -> str:
    """The next stop."""
    return _entry(logs, "road", name)


async def sea_log(name: str, logs: Environment[Logs]) -> str:
    """The next stop."""
    return _entry(logs, "sea", name)


def _entry(logs: Logs, carrier: str, name: str) -> str:
    if name not in logs.get(carrier, ()):
        raise ToolError(f"no parcel left {name} by {carrier}")
    return name + logs[carrier][name]


def orchestrator(prompt: str, until: str = "first") -> Turns:
    """It starts a parcel's follow-up as soon as it is told the port."""
    cities, rows = _cities(prompt), dict[str, str]()
    started = [write_call("start_task", agent="road", prompt=city) for city in cities]
    while len(rows) < len(cities):
        *_, result = yield "\n".join([*started, write_call("wait_for", until=until)])
        replies = [line.partition(": ")[2] for line in result.splitlines()]
        started = [write_call("start_task", agent="sea", prompt=r) for r in replies if _PORT in r]
        rows |= {reply.partition(" | ")[0]: reply for reply in replies if " | " in reply}
    yield "\n".join([" | ".join(_COLUMNS), *(rows[city] for city in cities)])


def waiting(prompt: str) -> Turns:
    """The baseline: two fan-outs and an answer by reference, the quickest way that waits."""
    yield write_call("assign_each", agent="road", prompt="{item}", items=_cities(prompt))
    yield write_call("assign_each", agent="sea", prompt="{item}", items=["{{1 joined}}"])
    yield " | ".join(_COLUMNS) + "\n{{2 joined}}"


def tracer(prompt: str) -> Turns:
    city, _, port = prompt.partition(_PORT)
    (result,) = yield write_call(tool := "sea_log" if port else "road_log", name=port or city)
    while _NEXT in result:
        (result,) = yield write_call(tool, name=result.partition(_NEXT)[2])
    yield city + (" | " if port else _PORT) + result.partition(": ")[2]


def _cities(prompt: str) -> list[str]:
    return prompt.removeprefix(_QUESTION).split(SEPARATOR)


def _demonstration(rng: Random, progress: float) -> Demonstration:
    share = _EARLY_SHARE if progress < _EARLY else _LATE_SHARE
    script = partial(orchestrator, until="first" if rng.random() < share else "all")
    taught = None if rng.random() < _SUBAGENTS_TAUGHT_SHARE else 0
    return Demonstration(_draw(rng, "train"), script, tracer, subagents_taught=taught)


def _draw(rng: Random, split: str) -> Task:
    width = rng.choice(_WIDTHS)
    places = rng.sample(load_atlas().cities[split], width * (_STOPS + 1))
    routes = [places[number::width] for number in range(width)]
    logs: Logs = {"road": {}, "sea": {}}
    for route in routes:
        port = rng.randrange(1, _STOPS)
        logs["road"] |= _leg(route[: port + 1], _PORT)
        logs["sea"] |= _leg(route[port:], _DELIVERED)
    question = _QUESTION + SEPARATOR.join(route[0] for route in routes)
    rows = [dict(zip(_COLUMNS, (route[0], route[-1]), strict=True)) for route in routes]
    name, gold = f"geo-{derive_seed(*places):016x}", Table(_COLUMNS[:1], rows)
    return Task(name, question, gold, "parcels", fields=logs, width=width)


def _leg(stops: Sequence[str], ending: str) -> dict[str, str]:
    return {a: (ending if b == stops[-1] else _NEXT) + b for a, b in pairwise(stops)}
