"""geo's tables with a choice of workers. The cheap one's tool knows only the larger cities, and a
name does not tell which those are."""

from dataclasses import replace
from functools import partial
from random import Random

from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.swarm.tools import Tool, ToolError
from parl.tasks.family import Demonstration, TaskFamily
from parl.toys.geo import family, scripts
from parl.toys.geo.atlas import CITY_FIELDS, load_atlas
from parl.toys.geo.query import Form, Query

_KINDS = {"table": family.Kind(1.0, range(3, 8))}
_LEAST_POPULATION = 23_600  # seven cities in ten have as many
_NOT_FOUND = "not found"
# How often a demonstration asks the thorough worker, the cheap one alone, or one after the other.
_WAYS = (("thorough",), ("cheap",), ("cheap", "thorough"))
_EARLY, _EARLY_SHARES, _LATE_SHARES = 0.8, (0.1, 0.05, 0.85), (0.65, 0.05, 0.3)


def geo_workers() -> TaskFamily:
    usual = family.geo(_KINDS)

    def demonstration(rng: Random, progress: float) -> Demonstration:
        (way,) = rng.choices(_WAYS, _EARLY_SHARES if progress < _EARLY else _LATE_SHARES)
        task, script = usual.training_task(rng, progress), partial(orchestrator, workers=way)
        workers = {"cheap": glancing}
        return Demonstration(task, script, scripts.serial, subagents_taught=1, workers=workers)

    return replace(
        usual,
        tools=[],
        subagent_tools=[*usual.subagent_tools, Tool(glance)],
        demonstration=demonstration,
        multi_call_script=None,
    )


async def glance(name: str, field: str) -> str:
    """One fact. Small cities are missing."""
    fact = await family.lookup(name, field)
    if field in CITY_FIELDS and int(load_atlas().facts[name, "population"]) < _LEAST_POPULATION:
        raise ToolError(_NOT_FOUND)
    return fact


def orchestrator(prompt: str, workers: tuple[str, ...] = ("thorough",)) -> Turns:
    """Each worker gets the cities that those before it did not find. By default it is the
    baseline, which always asks the thorough one."""
    query = Query.parse(prompt)
    rows = dict.fromkeys(query.places, _NOT_FOUND)
    for worker in workers:
        if cities := [city for city, row in rows.items() if row.endswith(_NOT_FOUND)]:
            prompts = (str(Query(Form.ROW, query.path, (city,))) for city in cities)
            calls = (write_call("assign_task", agent=worker, prompt=text) for text in prompts)
            rows.update(zip(cities, (yield "\n".join(calls)), strict=True))
    yield "\n".join([" | ".join(query.columns), *rows.values()])


def glancing(prompt: str) -> Turns:
    query = Query.parse(prompt)
    row = list(query.places)
    for field in query.path:
        (result,) = yield write_call("glance", name=row[-1], field=field)
        row.append(result.partition(": ")[2])
        if row[-1] == _NOT_FOUND:
            break
    yield " | ".join(row)
