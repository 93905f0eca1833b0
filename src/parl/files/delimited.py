"""CSV and TSV. The separator is the one under which the header has the needed columns."""

import csv
import io
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

from parl.errors import ParlError
from parl.files.grid import HEADER_WITHIN_ROWS, is_header, no_header, records_under
from parl.files.record import Needed, Record

_SEPARATORS = ",;\t|"


def read_delimited(text: str, path: Path, needed: Needed) -> list[Record]:
    usual_limit = csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        skipped, separator = _find_header(text, path, needed)
        try:
            return list(records_under(_rows(text, path, skipped, separator, quoted=True)))
        except _BadQuotes:
            # Plain TSV has no quoting, so a cell may start with a quotation mark.
            if separator != "\t" or '""' in text or text.count('"') % 2:
                raise
            return list(records_under(_rows(text, path, skipped, separator, quoted=False)))
    finally:
        csv.field_size_limit(usual_limit)


class _BadQuotes(ParlError):
    pass


def _find_header(text: str, path: Path, needed: Needed) -> tuple[int, str]:
    lines = islice(io.StringIO(text), HEADER_WITHIN_ROWS)
    separators = sorted(_SEPARATORS, key=lambda s: s != "\t" or path.suffix.lower() != ".tsv")
    for (number, line), separator in product(enumerate(lines), separators):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if is_header(cells, needed):
            return number, separator
    raise no_header(path, needed)


def _rows(
    text: str, path: Path, skipped: int, separator: str, quoted: bool
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        islice(io.StringIO(text), skipped, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = skipped + 1
    try:
        for cells in reader:
            yield f"{path}, line {line}", cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        problem = f"a quoted cell is not closed properly ({error})"
        raise _BadQuotes(f"{path}, line {line}: {problem}") from None
