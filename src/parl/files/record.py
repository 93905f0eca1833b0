"""One row of a table or one object of a JSON file, and where it was found."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from parl.errors import ParlError
from parl.files.text import as_text

# The columns that a reader needs, each with the names that it may go by.
Needed = Sequence[Sequence[str]]


@lru_cache(maxsize=4096)
def column_key(name: object) -> str:
    """Names are the same whatever their letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


@dataclass(frozen=True)
class Record:
    place: str
    values: Mapping[str, Any]  # by the names as written
    # If it is a row of CSV: what stands between its cells, and its last line as written.
    separator: str = ""
    line: str = ""

    def __post_init__(self) -> None:
        if name := repeated_name(self.values):
            raise self.error(f"{name!r} is given twice")

    @cached_property
    def _by_key(self) -> dict[str, Any]:
        return {column_key(name): value for name, value in self.values.items()}

    def get(self, *names: str) -> Any:
        """The first of these columns that is not empty, or None."""
        found = (self._by_key.get(column_key(name)) for name in names)
        return next((value for value in found if not _is_empty(value)), None)

    def as_given(self, *names: str) -> Any:
        """The first of these columns that is there, even if it is empty."""
        keys = filter(self._by_key.__contains__, map(column_key, names))
        return next((self._by_key[key] for key in keys), None)

    def text(self, *names: str, required: bool = False) -> str:
        value = self.get(*names)
        if isinstance(value, list | dict | bytes):
            raise self.error(f"{names[0]} must be text, not a {type(value).__name__}")
        if value is None and required:
            raise self.missing(names[0])
        return as_text(value)

    def has(self, *names: str) -> bool:
        return any(column_key(name) in self._by_key for name in names)

    def missing(self, name: str) -> ParlError:
        if self.has(name):
            return self.error(f"{name} is empty")
        return self.error(f"there is no {name}; found {', '.join(map(repr, self.values))[:200]}")

    def error(self, problem: str) -> ParlError:
        return ParlError(f"{self.place}: {problem}")


def repeated_name(names: Iterable[str]) -> str | None:
    seen = set()
    for name in names:
        key = str(name).strip().casefold()
        if key in seen:
            return name
        seen.add(key)
    return None


def _is_empty(value: Any) -> bool:
    return not value if isinstance(value, list | dict) else not as_text(value)
