"""The rows of a CSV, TSV or xlsx file, one at a time, so that no file is too long."""

import codecs
import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from parl.errors import ParlError
from parl.files.delimited import cells_up_to, parse_rows
from parl.files.signatures import PARQUET, WORKBOOK, refuse_unreadable
from parl.files.workbook import workbook_rows

MAX_LINE = 1 << 20  # characters, also of a cell
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SNIFFED_LINES = 200
_SNIFFED_FOR_QUOTES = 1 << 22  # characters
_ODD_ROWS = 4  # such as titles
_COMMAS_IN_VALUES = re.compile(r"(?<=\d),(?=\d)|, ")


def stream_rows(path: Path) -> Generator[list[str], None, None]:
    try:
        with path.open("rb") as file:
            start = file.peek(4)
            refuse_unreadable(start, path)
            if start.startswith(WORKBOOK):
                yield from workbook_rows(file, path)
                return
            if start.startswith(PARQUET) or path.suffix.lower() in (".json", ".jsonl"):
                raise ParlError(f"{path} is not a CSV, TSV or xlsx table")
            is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            text = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8")
            yield from _delimited_rows(_lines(text, path), path)
    except OSError as error:
        raise ParlError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ParlError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _lines(text: TextIO, path: Path) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise ParlError(f"{path} has a line of over {MAX_LINE:,} characters")
        if "\0" in line:
            raise UnicodeError
        yield line.lstrip("\ufeff")


def _delimited_rows(lines: Iterator[str], path: Path) -> Iterator[list[str]]:
    top = list(islice(lines, _SNIFFED_LINES))
    with cells_up_to(MAX_LINE):
        if stated := re.fullmatch(r"sep=(.)\n", top[0] if top else ""):  # Excel's way to say it
            separator, top[0] = stated[1], "\n"
        else:
            separator = _find_separator(top, path)
        if separator == "\t":
            top += _up_to(lines, _SNIFFED_FOR_QUOTES)
        yield from (row for _, row in parse_rows(chain(top, lines), separator, "".join(top), path))


def _up_to(lines: Iterator[str], characters: int) -> Iterator[str]:
    while characters > 0 and (line := next(lines, "")):
        characters -= len(line)
        yield line


def _find_separator(lines: list[str], path: Path) -> str:
    """The one that gives the most rows the same width. Of those that are nearly as good, a tab,
    or else the most frequent without the commas in numbers and prose."""
    fits = {separator: _fitting_rows(lines, separator) for separator in _SEPARATORS}
    least = max(max(fits.values()) - _ODD_ROWS, 1)
    bare = _COMMAS_IN_VALUES.sub("", "".join(lines))
    candidates = [separator for separator, rows in fits.items() if rows >= least]
    best = max(candidates, key=lambda it: (it == "\t", bare.count(it)), default=_NO_SEPARATOR)
    if path.suffix.lower() == ".tsv" and (fits["\t"] or best == ","):
        return "\t"
    if best == "," and "," not in bare and "," not in next(filter(str.strip, lines)):
        logging.getLogger("parl").warning("%s was read as one column, with commas in it", path)
        return _NO_SEPARATOR
    return best


def _fitting_rows(lines: list[str], separator: str) -> int:
    """Those of the commonest width, if most rows have several cells."""
    try:
        rows = list(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values()) if widths.total() * 2 > len(rows) else 0
