"""CSV and TSV. For records, the separator is the one that gives the header the needed columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from parl.errors import ParlError
from parl.files import grid
from parl.files.record import Needed, Record
from parl.files.separators import SEPARATORS, STATED, cells_up_to, separator_of


def read_delimited(text: str, path: Path, needed: Needed) -> list[Record]:
    with cells_up_to(len(text)):
        skipped, separator = _find_header(text, path, needed)
        table = text.split("\n", skipped)[-1]
        rows = parse_rows(io.StringIO(table), separator, table, path, first_line=skipped + 1)
        numbered = list(rows)
    placed = [(f"{path}, line {line}", cells) for line, cells in numbered]
    records = list(grid.records_under(placed))
    (_, header), *body = [row for row in placed if "".join(row[1]).strip()] or [("", [])]
    # A needed last cell is never blank, so a shift has shown as a value past the header.
    if not any(grid.is_header(header[-1:], [names]) for names in needed):
        widths = [(place, len(cells)) for place, cells in body if cells != header]
        grid.refuse_shifted_rows(widths, len(header))
    lines = text.split("\n")
    ends = [*(line - 1 for line, _ in numbered[1:]), len(lines) - text.endswith("\n")]
    written = {place: lines[end - 1] for (place, _), end in zip(placed, ends, strict=True)}
    return [replace(record, separator=separator, line=written[record.place]) for record in records]


def read_rows(text: str, path: Path) -> list[list[str]]:
    """Every cell, titles too."""
    separator = separator_of(text, path)
    text = text.partition("\n")[2] if STATED.match(text) else text
    with cells_up_to(len(text)):
        return [cells for _, cells in parse_rows(io.StringIO(text), separator, text, path)]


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


def _find_header(text: str, path: Path, needed: Needed) -> tuple[int, str]:
    likeliest = "\t" if path.suffix.lower() == ".tsv" else ","
    separators = [likeliest, *SEPARATORS] if needed else [separator_of(text, path)]
    for number, line in enumerate(islice(io.StringIO(text), grid.HEADER_WITHIN_ROWS)):
        for separator in separators:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if grid.is_header(cells, needed):
                return number, separator
    raise grid.no_header(path, needed)


def _is_unquoted(tsv: str) -> bool:
    """Plain TSV has no quoting, so a cell may start with a quotation mark and go on after one.

    A doubled mark shows that the file does quote, and then such a cell is an error.
    """
    rest = re.sub(r'(?<![^\t\n]) *+"[^"]*+"(?![^\t\n])', "", tsv)
    return '""' not in tsv and bool(re.search(r'(?<![^\t\n]) *+"[^"]*+"', rest))
