"""JSON and JSON Lines: objects one after another, in a list, or in a list inside one object."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parl.errors import ParlError
from parl.files.grid import is_header
from parl.files.record import Needed, Record

_NOT_SPACE = re.compile(r"\S")


def read_json(text: str, path: Path, needed: Needed) -> list[Record]:
    values = list(_values(text, path))
    if len(values) == 1 and (items := _listed(values[0][1], needed)) is not None:
        values = [(f"{path}, record {n}", item) for n, item in enumerate(items, start=1)]
    return [as_record(place, value) for place, value in values]


def as_record(place: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise ParlError(f"{place}: expected an object with named fields, not {value!r:.60}")
    return Record(place, value)


def _values(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A record that is cut short is only noticed on the next line.
            is_one_line = text.startswith('{"', start) and path.suffix.lower() != ".json"
            line = line if is_one_line else error.lineno
            raise ParlError(f"{path}, line {line}: not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise ParlError(f"{path}, line {line}: {error}") from None
        yield f"{path}, line {line}", value


def _listed(value: Any, needed: Needed) -> list[Any] | None:
    if isinstance(value, dict) and not is_header(list(value), needed):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        value = lists[0] if len(lists) == 1 else None
    return value if isinstance(value, list) else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values:
            raise ValueError(f"{name!r} is given twice")
        values[name] = value
    return values
