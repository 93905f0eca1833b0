"""Drawing a geo task of a given kind and width."""

from functools import cache
from random import Random

from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task
from parl.tasks.scoring import Table
from parl.toys.geo.atlas import CITY_FIELDS, COUNTRY_FIELDS, NEIGHBOUR_FIELDS, load_atlas
from parl.toys.geo.query import KEYS, Form, Query

_CAPITAL_FIELDS = ("population", "timezone")
_STEPS_TO_NEIGHBOURS = 2


def draw_task(rng: Random, split: str, kind: str, width: int) -> Task:
    """`width` is the number of rows, each of which is a branch that could be delegated."""
    form, path = _draw_request(rng, kind)
    atlas = load_atlas()
    values: dict[str, list[str]] = {}
    if form is Form.NEIGHBOURS:
        # By country first, or the few with most cities would make up most tasks.
        city = rng.choice(rng.choice(_cities_by_neighbours(split)[width]))
        for country in atlas.neighbours(atlas.facts[city, "country"]):
            values[country] = atlas.follow(country, path) or []
        query, lead = Query(form, path, (city,)), _STEPS_TO_NEIGHBOURS
    else:
        region = _draw_region(rng, split, path, width) if kind == "overlapping" else None
        while len(values) < width:
            city = rng.choice(rng.choice(region) if region else atlas.cities[split])
            if found := atlas.follow(city, path):
                values[city] = found
        query, lead = Query(form, path, tuple(values)), 0
    answer: Table | str
    if form in KEYS:
        columns = query.columns
        rows = [dict(zip(columns, (place, *values[place]), strict=True)) for place in values]
        answer = Table([KEYS[form]], rows)
    else:
        answer = values[city][-1]
    alone = lead + width * len(path) + 1
    delegated = lead + 1 + (len(path) + 1) + 1  # assign, a sub-agent's look-ups and reply, answer
    return Task(
        f"geo-{derive_seed(str(query)):016x}",
        str(query),
        answer,
        kind,
        best_critical_steps=min(alone, delegated),
        width=width,
        splittable=delegated < alone,
        splits_late=bool(lead),
    )


def _draw_request(rng: Random, kind: str) -> tuple[Form, tuple[str, ...]]:
    two_look_ups = ("country", rng.choice(COUNTRY_FIELDS))
    if kind == "mixed":
        return Form.NEIGHBOURS, ("capital", rng.choice(_CAPITAL_FIELDS))
    if kind == "overlapping":
        return Form.TABLE, ("country", "largest neighbour", "largest neighbour", "capital")
    if kind == "deep":
        borders = rng.choices(NEIGHBOUR_FIELDS, k=rng.randint(1, 2))
        return Form.VALUE, ("country", *borders, two_look_ups[1])
    if kind == "narrow":
        one_look_up = (rng.choice(CITY_FIELDS),)
        return rng.choice(
            [(Form.VALUE, one_look_up), (Form.VALUE, two_look_ups), (Form.TABLE, two_look_ups)]
        )
    return Form.TABLE, two_look_ups


def _draw_region(rng: Random, split: str, path: tuple[str, ...], width: int) -> list[list[str]]:
    """The cities of a country and of each of its neighbours."""
    atlas, cities = load_atlas(), cities_by_country(split)
    while True:
        centre = rng.choice(list(cities))
        countries = [name for name in (centre, *atlas.neighbours(centre)) if name in cities]
        region = [cities[name] for name in countries if atlas.follow(name, path[1:])]
        if len(region) > 2 and sum(map(len, region)) >= width:
            return region


@cache
def cities_by_country(split: str) -> dict[str, list[str]]:
    atlas = load_atlas()
    by_country: dict[str, list[str]] = {}
    for city in atlas.cities[split]:
        by_country.setdefault(atlas.facts[city, "country"], []).append(city)
    return by_country


@cache
def _cities_by_neighbours(split: str) -> dict[int, list[list[str]]]:
    """For each number of neighbours, the cities of each country whose table can be filled."""
    atlas = load_atlas()
    by_width: dict[int, list[list[str]]] = {}
    for country, cities in cities_by_country(split).items():
        neighbours = atlas.neighbours(country)
        if all(atlas.follow(each, ("capital", "timezone")) for each in neighbours):
            by_width.setdefault(len(neighbours), []).append(cities)
    return by_width
