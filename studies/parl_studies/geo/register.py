"""A table too long for any window: the country and its capital for each city in a register.

Only a tool knows the cities, and its result is cut. RL sees short registers, and the same choice
then serves for a thousand rows.
"""

from contextlib import nullcontext
from dataclasses import replace
from random import Random

from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Environment, Tool
from parl.tasks.family import Demonstration, HeldOutSplit, Task, TaskFamily
from parl.tasks.scoring import Table
from parl.toys.geo import family, scripts
from parl.toys.geo.atlas import load_atlas
from parl.toys.geo.query import Form, Query

_WIDTHS = {"short": range(6, 25), "thousand": range(1000, 1001)}
_SHOWN_WIDTHS = (*range(3, 25), 50, 100, 200)  # so that any count of cut characters is familiar
_PATH = ("country", "capital")
_COLUMNS = ("city", *_PATH)
_HEADER = " | ".join(_COLUMNS)
_QUESTION = "Tabulate the country and its capital for each city in the register."
_EARLY, _EARLY_SHARE, _LATE_SHARE = 0.6, 0.6, 0.25  # of demonstrations that delegate


def geo_register() -> TaskFamily:
    usual = family.geo()

    def held_out_tasks(split: HeldOutSplit, rng: Random, count: int) -> list[Task]:
        kinds = [kind for kind in _WIDTHS for _ in range(count)]
        return [_draw(rng, split, kind, rng.choice(_WIDTHS[kind])) for kind in kinds]

    return replace(
        usual,
        tools=[*usual.tools, Tool(register)],
        training_task=lambda rng, _: _draw(rng, "train", "short", rng.choice(_WIDTHS["short"])),
        held_out_tasks=held_out_tasks,
        calls_per_turn=None,
        demonstration=_demonstration,
        multi_call_script=None,
        environment=lambda task: nullcontext(task.fields.get("cities", [])),
    )


async def register(cities: Environment[list[str]]) -> str:
    """List its cities."""
    return "\n".join(cities)


def delegating(prompt: str) -> Turns:
    yield write_call("register")
    assignment = str(Query(Form.ROW, _PATH, ("{item}",)))
    yield write_call("assign_each", agent="scout", prompt=assignment, items=["{{results}}"])
    yield _HEADER + "\n{{1 joined}}"


def what_it_can_see(prompt: str) -> Turns:
    """One look-up a turn, for the cities before the cut."""
    (listed,) = yield write_call("register")
    cities = tuple(line for line in listed.splitlines() if "… [cut: " not in line)
    yield from scripts.serial(str(Query(Form.TABLE, _PATH, cities)), counting=False)


def flawless_single(prompt: str) -> Turns:
    """The baseline: it reads in waves and writes each row once. Unlike a model, it never errs,
    and remembers every capital after that has left its window."""

    def look_up(field: str, items: list[str]) -> str:
        arguments = {"name": "{item}", "field": field}
        return write_call("call_each", tool="lookup", arguments=arguments, items=items)

    def facts(wave: str) -> dict[str, str]:
        parts = (part.splitlines() for part in wave.split("## ")[1:])
        return {item: fact.partition(": ")[2] for item, fact, *_ in parts}

    yield write_call("register")
    (wave,) = yield look_up("country", ["{{results}}"])
    capitals: dict[str, str] = {}
    while True:
        countries = facts(wave)
        if new := [name for name in dict.fromkeys(countries.values()) if name not in capitals]:
            (found,) = yield look_up("capital", new)
            capitals |= facts(found)
        rows = "\n".join(f"{city} | {land} | {capitals[land]}" for city, land in countries.items())
        if not wave.endswith("wait for keep_note"):
            yield _HEADER + "\n{{notes}}\n" + rows
        (wave,) = yield write_call("keep_note", text=rows)


def _demonstration(rng: Random, progress: float) -> Demonstration:
    task = _draw(rng, "train", "short", rng.choice(_SHOWN_WIDTHS))
    delegates = rng.random() < (_EARLY_SHARE if progress < _EARLY else _LATE_SHARE)
    script = delegating if delegates else what_it_can_see
    return Demonstration(task, script, scripts.serial, subagents_taught=0)


def _draw(rng: Random, split: str, kind: str, width: int) -> Task:
    atlas, rows = load_atlas(), dict[str, dict[str, str]]()
    while len(rows) < width:
        city = rng.choice(atlas.cities[split])
        if values := atlas.follow(city, _PATH):
            rows[city] = dict(zip(_COLUMNS, (city, *values), strict=True))
    name, gold = f"geo-{derive_seed(*rows):016x}", Table(_COLUMNS[:1], list(rows.values()))
    fields = {"cities": list(rows)}
    return Task(
        name, _QUESTION, gold, kind, fields=fields, width=width, splittable=True, splits_late=True
    )
