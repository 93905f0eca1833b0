"""CSV and TSV. For records, the separator is the one that gives the header the needed columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from parl.errors import ParlError
from parl.files.grid import HEADER_WITHIN_ROWS, is_header, no_header, records_under, too_many_cells
from parl.files.record import Needed, Record

_SEPARATORS = ",;\t|"


def read_delimited(text: str, path: Path, needed: Needed) -> list[Record]:
    with cells_up_to(len(text)):
        skipped, separator = _find_header(text, path, needed)
        table = text.split("\n", skipped)[-1]
        rows = parse_rows(io.StringIO(table), separator, table, path, first_line=skipped + 1)
        numbered = list(rows)
    placed = [(f"{path}, line {line}", cells) for line, cells in numbered]
    records = list(records_under(placed))
    _refuse_shifted_rows(placed, needed)
    lines = text.split("\n")
    ends = [*(line - 1 for line, _ in numbered[1:]), len(lines) - text.endswith("\n")]
    written = {place: lines[end - 1] for (place, _), end in zip(placed, ends, strict=True)}
    return [replace(it, separator=separator, line=written[it.place]) for it in records]


def read_rows(text: str, path: Path) -> list[list[str]]:
    """Every cell, titles too. The separator is the one that cuts the most first lines alike."""
    text = re.sub(r"\Asep=.\n", "", text)  # a hint for Excel
    lines = list(islice(io.StringIO(text), HEADER_WITHIN_ROWS))

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    with cells_up_to(len(text)):
        separator = max(_separators(path), key=agreement)
        return [cells for _, cells in parse_rows(io.StringIO(text), separator, text, path)]


def _refuse_shifted_rows(rows: list[tuple[str, list[str]]], needed: Needed) -> None:
    """A stray separator pushes cells on, and only a blank last one past the header shows it.

    Nothing is shifted if every row ends with a separator, or if the last cell may not be blank.
    """
    (_, header), *rest = [row for row in rows if "".join(row[1]).strip()] or [("", [])]
    if any(is_header(header[-1:], [names]) for names in needed):
        return
    usual = max(min((len(cells) for _, cells in rest if cells != header), default=0), len(header))
    for place, cells in rest:
        if len(cells) > usual:
            raise too_many_cells(place, len(cells), len(header))


def parse_rows(
    lines: Iterable[str], separator: str, sample: str, path: Path, first_line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on. `sample` shows whether a TSV quotes its cells."""
    is_plain = separator == "\t" and _is_unquoted(sample)
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        problem = f"a quoted cell is not closed properly ({error})"
        raise ParlError(f"{path}, line {line}: {problem}") from None


@contextmanager
def cells_up_to(characters: int) -> Iterator[None]:
    usual_limit = csv.field_size_limit(characters)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


def _find_header(text: str, path: Path, needed: Needed) -> tuple[int, str]:
    lines = islice(io.StringIO(text), HEADER_WITHIN_ROWS)
    separators = _separators(path)
    for number, line in enumerate(lines):
        rows = {s: next(csv.reader([line], delimiter=s, skipinitialspace=True)) for s in separators}
        if fitting := [separator for separator in rows if is_header(rows[separator], needed)]:
            return number, fitting[0] if needed else max(fitting, key=lambda s: len(rows[s]))
    raise no_header(path, needed)


def _separators(path: Path) -> list[str]:
    """The likeliest first."""
    return sorted(_SEPARATORS, key=lambda s: s != "\t" or path.suffix.lower() != ".tsv")


def _is_unquoted(tsv: str) -> bool:
    """Plain TSV has no quoting, so a cell may start with a quotation mark and go on after one.

    A doubled mark shows that the file does quote, and then such a cell is an error.
    """
    rest = re.sub(r'(?<![^\t\n]) *+"[^"]*+"(?![^\t\n])', "", tsv)
    return '""' not in tsv and bool(re.search(r'(?<![^\t\n]) *+"[^"]*+"', rest))
