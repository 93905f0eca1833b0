"""What stands between the cells of a CSV or TSV file, which does not say so itself."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

SEPARATORS = "\t;|,"
STATED = re.compile(r'"?sep=(.)"?[\r\n]')  # Excel's way to say it, on the first line
SAMPLED_LINES = 200
_ODD_ROWS = 4  # such as titles
_COMMAS_IN_VALUES = re.compile(r"(?<=\d),(?=\d)|, ")


def separator_of(text: str, path: Path) -> str:
    """The one that gives the most rows the same width. Of those that are nearly as good, a tab,
    or else the one on the most lines, where commas in numbers and prose do not count.

    `csv.Sniffer` is no use here: titles and decimal commas mislead it.
    """
    if stated := STATED.match(text):
        return stated[1]
    lines = list(islice(io.StringIO(text, newline=None), SAMPLED_LINES))
    if path.suffix.lower() == ".tsv" and max(_widths(lines, "\t"), default=0) > 1:
        return "\t"
    fits = {separator: _even_rows(lines, separator) for separator in SEPARATORS}
    if not any(fits.values()):  # one column, or rows that stop short of the header
        fits = {separator: max(_widths(lines, separator), default=0) > 1 for separator in fits}
    least = max(max(fits.values()) - _ODD_ROWS, 1)
    bare = list(map(without_commas_in_values, lines))

    def likelihood(separator: str) -> tuple[int, ...]:
        counts = [line.count(separator) for line in bare]
        return separator == "\t", sum(map(bool, counts)), fits[separator], sum(counts)

    return max((mark for mark in fits if fits[mark] >= least), key=likelihood, default=",")


def is_tabular(lines: list[str], separator: str) -> bool:
    """Whether it parts most of the rows."""
    return _even_rows(lines, separator) > 0


def without_commas_in_values(text: str) -> str:
    return _COMMAS_IN_VALUES.sub("", text)


@contextmanager
def cells_up_to(characters: int) -> Iterator[None]:
    usual_limit = csv.field_size_limit(characters)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


def _even_rows(lines: list[str], separator: str) -> int:
    """Those of the commonest width, if most rows have several cells."""
    widths = _widths(lines, separator)
    parted = Counter(width for width in widths if width > 1)
    return max(parted.values()) if 2 * parted.total() > len(widths) else 0


def _widths(lines: list[str], separator: str) -> list[int]:
    with cells_up_to(sum(map(len, lines))):
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [len(row) for row in rows if row]
