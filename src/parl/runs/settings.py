"""Settings from TOML and `key=value` overrides, checked before any work starts."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from parl.errors import ParlError
from parl.files.text import read_text
from parl.traits import Trait

SettingsT = TypeVar("SettingsT", bound=BaseModel)
_MOST_LEVELS = 16
_ANY_NAME = "NAME"


class Section(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    """A table of settings, which takes no unknown key and no number that is not finite."""

    exported: ClassVar[set[str]] = set()  # inherited settings that have `Trait.EXPORTED` here


class _Leaf(NamedTuple):
    annotation: Any
    traits: frozenset[Trait]


_UNKNOWN = _Leaf(None, frozenset())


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
    known = _leaves(schema)
    values = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not key:
            raise ParlError(f"--set needs key=value, not {override!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = text
        is_text = known.get(_pattern(key, known), _UNKNOWN).annotation is str
        values[key] = text if is_text and not isinstance(value, str) else value
    return values


def build_settings(schema: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
    """Check values given by dotted key. Every mistake is named, all in one message."""
    known = _leaves(schema)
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


def traits_of(schema: type[BaseModel], key: str) -> frozenset[Trait]:
    """Those of the setting and of its section. An unknown key has none."""
    known = _leaves(schema)
    return known.get(_pattern(key, known), _UNKNOWN).traits


def check_resumable(folder: Path, before: SettingsT, now: SettingsT, given_by: str) -> None:
    """Refuse any change that would make the run another. `given_by` is what the user typed."""
    earlier = flatten(before.model_dump())
    for key, value in flatten(now.model_dump()).items():
        traits = traits_of(type(now), key)
        if traits & {Trait.RESUMABLE, Trait.HOUSEKEEPING} or value == earlier.get(key):
            continue
        if not (Trait.MOVABLE in traits and value and earlier.get(key)):
            raise ParlError(
                f"{folder} was started with {key} = {earlier.get(key)!r} and cannot go on with "
                f"{value!r}; resume without {given_by}, or choose another --out"
            )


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


@cache
def _leaves(schema: type[BaseModel]) -> dict[str, _Leaf]:
    leaves = {}
    for name, field in schema.model_fields.items():
        kind: Any = field.annotation
        traits = frozenset(mark for mark in field.metadata if isinstance(mark, Trait))
        if issubclass(schema, Section) and name in schema.exported:
            traits |= {Trait.EXPORTED}
        if get_origin(kind) is dict:
            name, kind = f"{name}.{_ANY_NAME}", get_args(kind)[1]
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            for key, inner in _leaves(kind).items():
                leaves[f"{name}.{key}"] = _Leaf(inner.annotation, inner.traits | traits)
        else:
            leaves[name] = _Leaf(kind, traits)
    return leaves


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
