"""Reading the table in a model's answer."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby

from parl.files.record import column_key
from parl.tasks.scoring.cells import normalise

_PIPE = re.compile(r"(?<!\\)\|")
_SPACED_PIPE = re.compile(r"(?<!\S)\|(?!\S)")
_MOST_COLUMNS = 200
_RULE = re.compile(r"[\s|:-]*")


@dataclass(frozen=True)
class WrittenTable:
    """Every row has a cell for each column. Cells beyond the header get columns without names."""

    columns: list[str]
    rows: list[list[str]]


def written_table(text: str) -> WrittenTable | None:
    """The last table in a text, whatever its columns."""
    lines = [line.strip() for line in text.split("\n") if not is_rule(line)]
    runs = [
        list(run) for is_row, run in groupby(lines, lambda line: bool(_PIPE.search(line))) if is_row
    ]
    if not (run := next((run for run in reversed(runs) if len(run) > 1), None)):
        return None
    if again := [at for at, line in enumerate(run) if line == run[0]][1:]:  # it was begun again
        run = run[again[-1] :]
    has_outer_pipes, rows = run[0].startswith("|"), list[list[str]]()
    expected = len(cells_of(run[0]))
    for line in run:
        cells = cells_of(line, expected)
        rows.append(
            cells[line.startswith("|") and (has_outer_pipes or len(cells) > len(rows[0])) :]
        )
        while rows[-1] and not rows[-1][-1]:
            rows[-1].pop()
    width = min(max(map(len, rows)), _MOST_COLUMNS)
    columns, *body = [row[:width] + [""] * (width - len(row)) for row in rows]
    return WrittenTable(columns, body) if width > 1 else None


def read_table(text: str, key: Collection[str]) -> list[dict[str, str]]:
    """The rows, by `heading_key`, of the last table whose header has the key's columns.

    A table ends at a line of other text, so a draft or a remark adds no rows to it.
    """
    rows: list[dict[str, str]] = []
    header: list[str] = []
    has_outer_pipes = False
    for line in map(str.strip, text.split("\n")):
        if is_rule(line):
            continue
        cells = cells_of(line, len(header) + has_outer_pipes)
        if len(cells) == 1:
            header = []
        elif _is_header(set(map(heading_key, cells)) - {""}, key, header):
            has_outer_pipes = line.startswith("|")
            header, rows = list(map(heading_key, cells[has_outer_pipes:])), []
        elif header:
            # Without outer pipes, a pipe at the start may also follow an empty first cell.
            skip = line.startswith("|") and (has_outer_pipes or len(cells) > len(header))
            rows.append(dict(zip(header, cells[skip:], strict=False)))
    return rows


def cells_of(line: str, expected: int = 0) -> list[str]:
    """A value such as `on|off` stays whole, if that gives the row its `expected` cells."""
    spaced = _SPACED_PIPE.split(line)
    cells = spaced if len(spaced) == expected > 1 else _PIPE.split(line)
    return [cell.strip().replace("\\|", "|") for cell in cells]


def is_rule(line: str) -> bool:
    return bool(_RULE.fullmatch(line))


def _is_header(names: set[str], key: Collection[str], current: list[str]) -> bool:
    """Inside a table, a row may have a cell that reads like the key: a city of the type "city"."""
    known = names.intersection(current)
    return names >= set(key) and (not current or known == names or len(known) > len(key))


def heading_key(name: str) -> str:
    return column_key(normalise(name))
