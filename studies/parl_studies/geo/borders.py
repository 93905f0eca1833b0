"""Work on which a shared memory can pay: the capitals around each of several nearby cities.

Their countries have neighbours in common. Nobody knows which before looking, and each sub-agent
comes to them at another step.
"""

import asyncio
from dataclasses import replace
from functools import cache
from random import Random

from parl.episode import Call
from parl.swarm.call_format import write_call
from parl.swarm.memory import SHARED
from parl.swarm.scripted import Turns
from parl.swarm.seeds import derive_seed
from parl.swarm.thinking import thinking_block
from parl.swarm.tools import Tool
from parl.tasks.family import Demonstration, Task, TaskFamily
from parl.tasks.scoring import Table
from parl.toys.geo import family
from parl.toys.geo.atlas import NEIGHBOURS, SEPARATOR, load_atlas
from parl.toys.geo.drawing import cities_by_country

_WIDTHS = range(7, 12)
_MOST_NEIGHBOURS = 9
_BORDERS_CROSSED = 3
_MOST_DELAY = 10
_COLUMNS = ("city", "capitals")
_QUESTION = "Tabulate the capitals of the neighbours for each city: "
_ASSIGNMENT = "Report the capitals of the neighbours for this place: "


def geo_borders() -> TaskFamily:
    tools = [Tool(lookup)]
    return replace(
        family.geo(),
        tools=tools,
        subagent_tools=tools,
        training_task=lambda rng, progress: _draw(rng, "train"),
        held_out_tasks=lambda split, rng, count: [_draw(rng, split) for _ in range(count)],
        demonstration=_demonstration,
        multi_call_script=None,
    )


async def lookup(name: str, field: str) -> str:
    """One fact, once per turn. A city has country, population and timezone. A country has
    capital, currency, continent, neighbours, largest neighbour and smallest neighbour."""
    # As with a model, whose turns differ in length, scripted sub-agents then fall out of step.
    for _ in range(derive_seed(name, field) % _MOST_DELAY):
        await asyncio.sleep(0)
    if field == NEIGHBOURS and (neighbours := _neighbours(name)):
        return f"{name}, {field}: {SEPARATOR.join(neighbours)}"
    return await family.lookup(name, field)


def delegating(prompt: str) -> Turns:
    cities = prompt.removeprefix(_QUESTION).split(SEPARATOR)
    yield write_call("assign_each", agent="scout", prompt=_ASSIGNMENT + "{item}", items=cities)
    yield " | ".join(_COLUMNS) + "\n{{1}}"


def subagent(prompt: str) -> Turns:
    """It names each neighbour in its thinking before it quotes a note or looks it up. A tiny
    model cannot both find the next name and search the notes for it within one token."""
    city, known, written = prompt.removeprefix(_ASSIGNMENT), dict[str, str](), ""

    def value_of(name: str, field: str) -> Turns:
        nonlocal written
        (result,) = yield (written and thinking_block(written.strip())) + write_call(
            "lookup", name=name, field=field
        )
        facts = (fact.partition(": ") for fact in result.split(SHARED))
        known.update((label, value) for label, _, value in facts)
        written = ""

    yield from value_of(city, "country")
    country = known[f"{city}, country"]
    yield from value_of(country, NEIGHBOURS)
    labels = {
        other: f"{other}, capital" for other in known[f"{country}, {NEIGHBOURS}"].split(SEPARATOR)
    }
    for neighbour, label in labels.items():
        if label in known:
            written += f"{label}: {known[label]}\n"
        else:
            written += f"{neighbour}\n"
            yield from value_of(neighbour, "capital")
    facts = SEPARATOR.join(f"{label}: {known[label]}" for label in labels.values())
    yield thinking_block(written + "All found") + facts


def _demonstration(rng: Random, progress: float) -> Demonstration:
    share = rng.choice(
        [0.0, 0.7, 1.0, 1.0, 1.0]
    )  # so that no way of admitting is strange to the model
    salt, others = rng.getrandbits(32), rng.choice([0.0, 0.0, share])

    def gate(call: Call, turn: int, seed: int) -> bool:
        is_capital = call.arguments["field"] == "capital"
        return Random(seed + salt).random() < (share if is_capital else others)

    return Demonstration(_draw(rng, "train"), delegating, subagent, gate=gate)


def _draw(rng: Random, split: str) -> Task:
    countries = rng.choice(_regions(split))[: rng.choice(_WIDTHS)]
    rng.shuffle(countries)
    cities = [rng.choice(cities_by_country(split)[country]) for country in countries]
    rows = [
        dict(zip(_COLUMNS, (city, SEPARATOR.join(_capitals_around(country))), strict=True))
        for city, country in zip(cities, countries, strict=True)
    ]
    question = _QUESTION + SEPARATOR.join(cities)
    gold = Table(_COLUMNS[:1], rows)
    return Task(f"geo-{derive_seed(question):016x}", question, gold, "borders", width=len(rows))


@cache
def _regions(split: str) -> list[list[str]]:
    """From each country, those with a city to ask about, nearest first."""
    askable = [country for country in cities_by_country(split) if _capitals_around(country)]
    regions = []
    for centre in askable:
        near = [centre]
        for _ in range(_BORDERS_CROSSED):
            near = list(
                dict.fromkeys(
                    near + [neighbour for each in near for neighbour in _neighbours(each)]
                )
            )
        regions.append([member for member in near if member in askable])
    return [region for region in regions if len(region) >= _WIDTHS[0]]


def _neighbours(country: str) -> list[str]:
    """In an order of each country's own. By the alphabet, sub-agents would often want the same
    fact in the same step, when no note can help."""
    return sorted(load_atlas().neighbours(country), key=lambda other: derive_seed(country, other))


def _capitals_around(country: str) -> list[str]:
    """None if there are too many, or one is unknown."""
    capitals = {other: load_atlas().facts.get((other, "capital")) for other in _neighbours(country)}
    is_askable = all(capitals.values()) and len(capitals) <= _MOST_NEIGHBOURS
    return [f"{name}, capital: {capital}" for name, capital in capitals.items() if is_askable]
