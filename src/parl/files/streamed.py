"""The rows of a CSV, TSV or xlsx file, one at a time, so that no file is too long."""

import io
import logging
from collections.abc import Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from parl.errors import ParlError
from parl.files import separators
from parl.files.delimited import parse_rows
from parl.files.signatures import kind_of
from parl.files.text import encoding_of
from parl.files.workbook import workbook_rows

MAX_LINE = 1 << 20  # characters, also of a cell
_NO_SEPARATOR = "\x1f"
_SNIFFED_FOR_QUOTES = 1 << 22  # characters


def stream_rows(path: Path) -> Generator[list[str], None, None]:
    try:
        with path.open("rb") as file:
            start = file.peek(4)
            kind = kind_of(start, path)
            if kind == "workbook":
                yield from workbook_rows(file, path)
                return
            if kind == "parquet" or path.suffix.lower() in (".json", ".jsonl"):
                raise ParlError(f"{path} is not a CSV, TSV or xlsx table")
            text = io.TextIOWrapper(file, encoding_of(start))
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
    top = list(islice(lines, separators.SAMPLED_LINES))
    separator = separators.separator_of("".join(top), path)
    if separators.STATED.match("".join(top[:1])):
        top[0] = "\n"
    elif _is_one_column(top, separator, path):
        separator = "\t" if path.suffix.lower() == ".tsv" else _NO_SEPARATOR
    with separators.cells_up_to(MAX_LINE):
        if separator == "\t":
            top += _up_to(lines, _SNIFFED_FOR_QUOTES)
        yield from (row for _, row in parse_rows(chain(top, lines), separator, "".join(top), path))


def _up_to(lines: Iterator[str], characters: int) -> Iterator[str]:
    while characters > 0 and (line := next(lines, "")):
        characters -= len(line)
        yield line


def _is_one_column(lines: list[str], separator: str, path: Path) -> bool:
    """A column that is saved alone often has no quotes around its values."""
    if not separators.is_tabular(lines, separator):
        return True
    if separator != "," or path.suffix.lower() == ".tsv":
        return separator == ","
    first = next(filter(str.strip, lines))
    if "," in first or "," in separators.without_commas_in_values("".join(lines)):
        return False
    logging.getLogger("parl").warning("%s was read as one column, with commas in it", path)
    return True
