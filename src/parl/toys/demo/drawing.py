"""Drawing what a task of the demo asks for."""

from random import Random

from parl.cells import NOT_FOUND
from parl.toys.demo.request import CITY, COUNTRY, FIELDS, Request, fact
from parl.toys.geo.atlas import CITY_FIELDS, COUNTRY_FIELDS, load_atlas
from parl.toys.geo.drawing import cities_by_country

_INVENTED_SHARE = 0.03
# Countries and capitals are answers in every split, so only training asks about them.
_COUNTRY_SHARE, _CAPITAL_SHARE = 0.3, 0.08
_ONE_COUNTRY_SHARE = 0.3


def draw_request(rng: Random, split: str, kind: str, width: int) -> Request:
    has_two_steps = kind in ("wide", "medium", "short") or (kind != "list" and rng.random() < 0.4)
    count = 3 if kind == "wide" else rng.choice([1, 1, 1, 2] if width == 1 else [1, 2, 2, 3])
    countries = [name for name in cities_by_country(split) if fact(name, "capital") != NOT_FOUND]
    if not has_two_steps and split == "train" and rng.random() < _COUNTRY_SHARE:
        fields = rng.sample(["population", *COUNTRY_FIELDS], count)
        return Request(COUNTRY, tuple(rng.sample(countries, width)), _in_order(fields))
    fields = rng.sample(FIELDS if has_two_steps else CITY_FIELDS, count)
    if has_two_steps and not set(fields) & set(COUNTRY_FIELDS):
        fields[0] = rng.choice(COUNTRY_FIELDS)
    homes, names = rng.sample(countries, width), dict[str, None]()
    if kind == "short" and rng.random() < _ONE_COUNTRY_SHARE:
        homes = rng.choices(homes[:2], k=width)
    while len(names) < width:
        name = _city(rng, split, homes[len(names)])
        if name in names:  # a small country has too few
            homes[len(names)] = rng.choice(countries)
        names[name] = None
    return Request(CITY, tuple(names), _in_order(fields))


def invented_name(rng: Random, split: str) -> str:
    """One city's start with another's end."""
    while True:
        one, other = rng.sample(load_atlas().cities[split], 2)
        name = one[: len(one) // 2 + 1].strip() + other[len(other) // 2 :]
        if fact(name, "population") == NOT_FOUND:
            return name


def _city(rng: Random, split: str, country: str) -> str:
    if rng.random() < _INVENTED_SHARE:
        return invented_name(rng, split)
    capital = fact(country, "capital")
    is_askable = split == "train" and fact(capital, COUNTRY) == country and capital != country
    if is_askable and rng.random() < _CAPITAL_SHARE:
        return capital
    return rng.choice(cities_by_country(split)[country])


def _in_order(fields: list[str]) -> tuple[str, ...]:
    return tuple(sorted(fields, key=FIELDS.index))
