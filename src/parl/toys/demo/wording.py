"""The many ways to ask the demo a question, and questions that it should decline.

Words that mean nothing to the task are drawn at random, so that the model learns to pass over
those that it has never seen.
"""

import tomllib
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from parl.toys.demo.drawing import invented_name
from parl.toys.demo.request import COUNTRY, FIELDS, Request
from parl.toys.geo.atlas import COUNTRY_FIELDS, load_atlas

_RANDOM_SHARE = 0.25
_SURROUNDED_SHARE = 0.12


@cache
def _phrases() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))


def question(request: Request, rng: Random) -> str:
    phrases, names = _phrases(), _listed(request.names, rng)
    if request.is_one_fact and rng.random() < 0.3:
        return _surrounded(rng.choice(phrases["one_fact"][request.fields[0]]).format(names), rng)
    opener = _babble(rng, 1, 5) if rng.random() < _RANDOM_SHARE else rng.choice(phrases["openers"])
    fields, is_one = _fields(request, rng), len(request.names) == 1
    links = phrases["links"]["one" if is_one else "many"][request.noun] + phrases["links"]["any"]
    if request.of_country == list(request.fields) and is_one:
        links = links + phrases["links"]["by_country"]
    link = rng.choice(links)
    if rng.random() < _RANDOM_SHARE / 2:
        link = f"{_babble(rng, 1, 3)} {link}"
    (form,) = rng.choices(list(phrases["forms"]), list(phrases["forms"].values()))
    text = form.format(opener=opener, fields=fields, link=link, names=names)
    end = "" if names.startswith("\n") else rng.choice(phrases["ends"])
    return _surrounded(_begun(text.replace(" \n", "\n").strip(), rng) + end, rng)


def unfamiliar(request: Request, rng: Random) -> str:
    """In a form, or with a kind of list, that no demonstration has."""
    phrases, fields = _phrases(), _joined(request.fields, rng)
    if rng.random() < 0.5:
        form: str = rng.choice(phrases["unfamiliar"]["forms"])
        return form.format(fields=fields, names=", ".join(request.names))
    around, between = rng.choice(phrases["unfamiliar"]["lists"])
    names = between.join(map(around.format, request.names))
    return _begun(f"{rng.choice(phrases['openers'])} the {fields} of {names}".strip(), rng)


def reworded(request: Request, rng: Random) -> str:
    """In a wording that training never draws."""
    form: str = rng.choice(_phrases()["held_out"]["forms"])
    return form.format(fields=_joined(request.fields, rng), names=_joined(request.names, rng))


def outside_question(rng: Random, split: str) -> str:
    phrases, cities = _phrases(), load_atlas().cities[split]
    slots = {"name": rng.choice([rng.choice(cities), invented_name(rng, split)])}
    slots |= {"names": _listed(tuple(rng.sample(cities, rng.randint(2, 5))), rng)}
    slots |= {"a": str(rng.randrange(100)), "b": str(rng.randrange(3000))}
    slots |= {"words": _babble(rng, 1, 2), "babble": _babble(rng, 1, 12)}
    slots |= {"field": rng.choice(FIELDS)}
    if split != "train":
        return str(rng.choice(phrases["held_out"]["outside"]).format(**slots))
    text = rng.choice(phrases["outside"]).format(**slots)
    return _surrounded(_begun(text, rng) + rng.choice(phrases["ends"]), rng)


def _fields(request: Request, rng: Random) -> str:
    fields, names = list(request.fields), _phrases()["fields"]
    if rng.random() < 0.5:
        rng.shuffle(fields)
    words = [rng.choice(names[field]) if rng.random() < 0.3 else field for field in fields]
    if len(fields) == 2 and fields[0] == COUNTRY and fields[1] in COUNTRY_FIELDS:
        words[1] = rng.choice(["its ", "", "the "]) + words[1]
    elif rng.random() < 0.15:
        words[1:] = [f"the {word}" for word in words[1:]]
    return rng.choice(["the ", "the ", "the ", ""]) + _joined(words, rng)


def _listed(names: tuple[str, ...], rng: Random) -> str:
    if len(names) > 1 and rng.random() < 0.08:
        mark = rng.choice(["\n", "\n- ", "\n* "])
        return mark + mark.join(names)
    return "; ".join(names) if rng.random() < 0.2 else _joined(names, rng)


def _joined(words: tuple[str, ...] | list[str], rng: Random) -> str:
    last = rng.choice([" and ", " and ", ", ", ", and " if len(words) > 2 else " and "])
    return last.join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _begun(text: str, rng: Random) -> str:
    return text[0].upper() + text[1:] if rng.random() < 0.85 else text


def _surrounded(text: str, rng: Random) -> str:
    """Perhaps with instructions, such as a pasted system message, before it or after it."""
    if rng.random() < _SURROUNDED_SHARE:
        text = _aside(rng) + rng.choice([" ", "\n", "\n\n"]) + text
    if rng.random() < _SURROUNDED_SHARE and text[-1] in ".?!":
        text += rng.choice([" ", "\n"]) + _aside(rng)
    return text


def _aside(rng: Random) -> str:
    sentences = (
        rng.choice([rng.choice(_phrases()["asides"]), _babble(rng, 2, 9).capitalize() + "."])
        for _ in range(rng.choice([1, 1, 2]))
    )
    return " ".join(sentences)


def _babble(rng: Random, least: int, most: int) -> str:
    """Common words, and made-up ones from the halves of two."""
    common, words = _phrases()["words"].split(), []
    for _ in range(rng.randint(least, most)):
        one, other = rng.sample(common, 2)
        words.append(one if rng.random() < 0.7 else one[: rng.randint(1, 4)] + other[-4:])
    return " ".join(words)
