"""A sample of a table's cells, from a file of any length whose header is not known."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from heapq import heappush, heappushpop
from itertools import chain, islice, zip_longest
from pathlib import Path

from parl.errors import ParlError
from parl.files.grid import HEADER_WITHIN_ROWS
from parl.files.record import column_key
from parl.files.streamed import stream_rows

MAX_COLUMNS = 1000
# Reading goes past these only to find cells for a column that is still empty.
SAMPLED_ROWS = 10_000
_USUAL_NAMES = re.compile(
    "(^|first|last|full|product|company)name$|^(id|title|description|category|type|date|address"
    "|city|country|state|region|language|author|brand|status|currency|colou?r|gender|genre)$"
)
_MARKS = re.compile(r"\d|://|@")


@dataclass(frozen=True)
class Sample:
    names: list[str]  # empty text where the table has none
    columns: list[list[str]]


def sample_table(path: Path, cells: int, header: bool | None = None) -> Sample:
    """Up to `cells` filled cells of each column. Without `header`, the first row decides."""
    with closing(stream_rows(path)) as stream:
        rows = _filled(stream, path)
        top = _below_titles(list(islice(rows, 2 * HEADER_WITHIN_ROWS)))
        if not top:
            raise ParlError(f"{path} is empty")
        if header is None:
            header = _is_header(top[0], top[1:], path)
        names = top.pop(0) if header else []
        if header and 2 * sum(len(row) > len(names) for row in top) > len(top):
            _warn(path, "the header is shorter than the rows, so its names may be out of place")
        columns = _sampled((row for row in chain(top, rows) if row != names), cells, len(names))
    if not any(columns):
        raise ParlError(f"{path} has a header and no rows")
    names += [""] * (len(columns) - len(names))
    margin = next(n for n, column in enumerate(columns) if column or names[n])
    return Sample(names[margin:], columns[margin:])


def sample_columns(columns: Sequence[Sequence[str]], cells: int) -> list[list[str]]:
    """The same sample, of a table in memory."""
    rows = map(list, zip_longest(*columns, fillvalue=""))
    return _sampled(rows, cells, len(columns))


def _filled(rows: Iterable[list[str]], path: Path) -> Iterator[list[str]]:
    for row in rows:
        row = [cell.strip() for cell in row]
        while row and not row[-1]:
            row.pop()
        if len(row) > MAX_COLUMNS:
            raise ParlError(f"{path} has over {MAX_COLUMNS:,} columns, the most that are read")
        if row:
            yield row


def _below_titles(rows: list[list[str]]) -> list[list[str]]:
    """A title is a row of one cell, in a table of several columns."""
    counts = [sum(map(bool, row)) for row in rows]
    if sum(count > 1 for count in counts) * 2 < len(rows):
        return rows
    first = next((n for n, count in enumerate(counts) if count > 1), 0)
    # Above a column of row numbers, a header's first cell is empty.
    return rows[first - (first > 0 and len(rows[first - 1]) == len(rows[first])) :]


def _is_header(first: list[str], below: list[list[str]], path: Path) -> bool:
    below = [row for row in below if row != first]
    columns = ([row[n] for row in below if n < len(row) and row[n]] for n in range(len(first)))
    votes = list(map(_vote, first, columns))
    if not min(votes) < 0 < max(votes) and any(votes):
        return sum(votes) > 0
    read, flag = ("a header", "--no-header") if sum(votes) > 0 else ("values", "--header")
    _warn(path, f"the first row was read as {read}; if that is wrong, say {flag}")
    return sum(votes) > 0


def _warn(path: Path, doubt: str) -> None:
    logging.getLogger("parl").warning("%s: %s", path, doubt)


def _vote(first: str, values: Sequence[str]) -> int:
    """Above 0 where the first cell looks like a name for the values, below where like one."""
    if not first:
        return 0
    if first in values:
        return -1
    if 2 * sum(bool(_MARKS.search(value)) for value in values) > len(values):
        has_letters = [any(map(str.isalpha, cell)) for cell in (first, *values)]
        return 1 if not _MARKS.search(first) or has_letters[0] > any(has_letters[1:]) else -1
    stands_out = values and first[0].islower() and not any(v[0].islower() for v in values)
    return int(bool(stands_out or _USUAL_NAMES.search(column_key(first))))


def _sampled(rows: Iterable[list[str]], cells: int, width: int) -> list[list[str]]:
    """Rows are chosen by a hash of what they hold, so their order and titles do not matter."""
    heaps: list[list[tuple[int, int, str]]] = [[] for _ in range(width)]
    repeats: Counter[int] = Counter()  # so that equal rows are not all chosen together
    for number, row in enumerate(rows):
        if number >= SAMPLED_ROWS and all(heaps):
            break
        heaps += [[] for _ in range(len(row) - len(heaps))]
        content = zlib.crc32("\t".join(row).strip().encode(errors="replace"))
        rank = hash((content, repeats[content]))
        if number < SAMPLED_ROWS:
            repeats[content] += 1
        for heap, cell in zip(heaps, row, strict=False):
            if cell:
                (heappush if len(heap) < cells else heappushpop)(heap, (rank, content, cell))
    return [
        [cell for *_, cell in sorted(heap, key=lambda entry: entry[1:], reverse=True)]
        for heap in heaps
    ]
