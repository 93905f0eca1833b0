"""The data files, and which of their domains and frames each split may use."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any
from zlib import crc32

from parl.cells import ColumnType

TYPES: dict[str, ColumnType] = {
    "t": "text",
    "n": "name",
    "d": "date",
    "#": "number",
    "l": "list",
    "y": "yes/no",
}


@dataclass(frozen=True)
class Field:
    name: str  # in a natural phrasing, the whole phrase with the heading in square brackets
    type: ColumnType
    query: str
    values: str = ""  # a number's unit, or a pattern for any other value
    question: str = ""


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def entries(block: str) -> tuple[str, ...]:
    """A block has one entry a line, or several with " ; " between them."""
    return tuple(e.strip() for line in block.strip().splitlines() for e in line.split(" ; "))


@cache
def fields(block: str) -> tuple[Field, ...]:
    parts = (entry.split("/") for entry in entries(block))
    return tuple(Field(name, TYPES[code], *rest) for name, code, *rest in parts)


@cache
def everyday_fields() -> tuple[Field, ...]:
    blocks = load("wider")["headings"].items()
    named = ((type, entry.split("/")) for type, block in blocks for entry in entries(block))
    return tuple(Field(name, type, "", *unit) for type, (name, *unit) in named)


def extended(blocks: dict[str, str], more: dict[str, str]) -> dict[str, str]:
    return blocks | {name: f"{blocks.get(name, '').strip()}\n{own}" for name, own in more.items()}


def share(texts: Iterable[str], split: str) -> list[str]:
    """By rank of hash and not its remainder, so that a short list leaves no split empty."""
    ranked = sorted(texts, key=lambda text: crc32(text.encode()))
    n = max(1, len(ranked) // 10)
    shares = {"validation": ranked[:n], "test": ranked[n : 2 * n], "train": ranked[2 * n :]}
    if split not in shares:
        raise ValueError(f"the split must be train, validation or test, not {split!r}")
    return shares[split]
