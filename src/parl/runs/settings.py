"""Settings from TOML and `key=value` overrides, checked before any work starts."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from parl.errors import ParlError
from parl.files.text import read_text

SettingsT = TypeVar("SettingsT", bound=BaseModel)
_MOST_LEVELS = 16
_ANY_NAME = "NAME"


class Section(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A table of settings, which takes no unknown key and no number that is not finite."""


def read_settings(path: Path) -> dict[str, Any]:
    """A TOML file's values by dotted key."""
    return flatten(read_toml(path))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(read_text(path, max_mib=1))
    except (ValueError, RecursionError) as error:
        raise ParlError(f"{path} is not valid TOML: {error}") from None
    tables = [tree]
    for _ in range(_MOST_LEVELS):
        tables = [inner for table in tables for inner in table.values() if isinstance(inner, dict)]
    if tables:
        raise ParlError(f"{path} has keys that are nested too deeply: over {_MOST_LEVELS} levels")
    return tree


def read_overrides(schema: type[BaseModel], overrides: Iterable[str]) -> dict[str, Any]:
    """Values are read as TOML, except that text needs no quotes."""
    types = dict(_leaves(schema))
    values = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not key:
            raise ParlError(f"--set needs key=value, not {override!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = text
        values[key] = (
            text if types.get(_pattern(key, types)) is str and not isinstance(value, str) else value
        )
    return values


def build_settings(schema: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
    """Check values given by dotted key. Every mistake is named, all in one message."""
    known = dict(_leaves(schema))
    problems = [
        f"unknown setting {key!r}; did you mean {nearest(key, known)!r}?"
        for key in values
        if _pattern(key, known) not in known
    ]
    tree: dict[str, Any] = {}
    for key in (key for key in values if _pattern(key, known) in known):
        *sections, name = key.split(".")
        if key not in known:  # the user's own name may have dots
            sections[1:] = [".".join(sections[1:])]
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = values[key]
    try:
        settings = schema.model_validate(tree, strict=True)
    except ValidationError as error:
        problems += map(describe_mistake, error.errors())
    if problems:
        raise ParlError("\n".join(problems))
    return settings


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            values |= flatten(value, f"{prefix}{name}.")
        else:
            values[prefix + name] = value
    return values


def nearest(word: str, choices: Iterable[str]) -> str:
    """The most similar choice. The last part of a dotted key weighs most, so that a key in the
    wrong section is found too."""
    word = word[:100].lower()

    def similarity(choice: str) -> float:
        names = SequenceMatcher(None, word.rpartition(".")[2], choice.rpartition(".")[2])
        return names.ratio() + SequenceMatcher(None, word, choice).ratio()

    return max(choices, key=similarity)


def _leaves(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _leaves(field.annotation, f"{prefix}{name}.")
        elif get_origin(field.annotation) is dict:
            yield from _leaves(get_args(field.annotation)[1], f"{prefix}{name}.{_ANY_NAME}.")
        else:
            yield prefix + name, field.annotation


def _pattern(key: str, known: Mapping[str, Any]) -> str:
    """`tool.search.price` is an instance of `tool.NAME.price`."""
    first, *middle, last = key.split(".") if "." in key else (key, "")
    return f"{first}.{_ANY_NAME}.{last}" if middle and key not in known else key


def describe_mistake(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] in ("missing", "extra_forbidden"):
        return f"{key} is {'missing' if error['type'] == 'missing' else 'not a known key'}"
    if error["type"] == "value_error":
        return f"{key or 'settings'}: {error['ctx']['error']}"
    return f"{key} = {error['input']!r}: {error['msg']}"
