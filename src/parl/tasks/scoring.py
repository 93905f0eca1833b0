"""Scores for short answers and tables."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

_RULE = re.compile(r"[\s|:-]*")


@dataclass(frozen=True)
class Table:
    """A gold table. The question gives the `key` column, so that column earns nothing."""

    key: str
    rows: Sequence[Mapping[str, str]]


def exact_match(answer: str, gold: str) -> float:
    return float(_normalise(answer) == _normalise(gold))


def table_score(answer: str, gold: Table) -> float:
    """F1 over the cells that the question did not give.

    Rows join on the key. Only a key's first row can be right; any other row lowers precision.
    """
    key = _normalise(gold.key)
    expected = [{_normalise(c): _normalise(cell) for c, cell in row.items()} for row in gold.rows]
    unmatched = {row.pop(key): row for row in expected}
    predicted = _read_table(answer, key)
    right = sum(
        row.get(column) == cell
        for row in predicted
        for column, cell in unmatched.pop(row.get(key, ""), {}).items()
    )
    return 2 * right / ((len(predicted) + len(expected)) * len(expected[0]))


def write_row(cells: Iterable[str]) -> str:
    return " | ".join(cells)


def _read_table(text: str, key: str) -> list[dict[str, str]]:
    """The rows under the first line that has the key as one of its cells."""
    header: list[str] = []
    rows = []
    for line in text.splitlines():
        if "|" not in line or _RULE.fullmatch(line):
            continue
        cells = [_normalise(cell) for cell in line.strip().strip("|").split("|")]
        if header:
            rows.append(dict(zip(header, cells, strict=False)))
        elif key in cells:
            header = cells
    return rows


def _normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
