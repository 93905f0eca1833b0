"""Excel workbooks. A number or a date is read plainly, and also as its format shows it."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from parl.errors import ParlError
from parl.files.grid import HEADER_WITHIN_ROWS, is_header, no_header, records_under
from parl.files.office import check_size, main_part
from parl.files.record import Needed, Record
from parl.files.text import Spelled, as_text

UNCALCULATED = "no saved result; open the file in a spreadsheet program and save it"
# The formats that openpyxl reports for Excel's short date, which each locale shows its own way.
_UNFORMATTED = ("General", "@", "mm-dd-yy", "m/d/yy h:mm")
# The numbers of East Asian and Thai Excel's own date formats, which openpyxl takes for General.
_LOCAL_DATES = {*range(27, 37), *range(50, 59), *range(71, 82)}


def read_workbook(data: bytes, path: Path, needed: Needed) -> list[Record]:
    with visible_sheets(io.BytesIO(data), path) as sheets:
        headers = {}
        for title, sheet in sheets.items():
            top = enumerate(islice(sheet.values, HEADER_WITHIN_ROWS), start=1)
            found = (n for n, row in top if is_header(list(map(as_text, row)), needed))
            if number := next(found, None):
                headers[title] = number
        if not headers:
            raise no_header(path, needed)
        title = _only(list(headers), path)
        uncalculated = _uncalculated(io.BytesIO(data), path, title)

        def row_at(number: int, cells: Any) -> tuple[str, list[str]]:
            place = f"{path}, sheet {title!r}, row {number}"
            for at, cell in enumerate(cells):
                if (number - 1, at) in uncalculated:
                    raise ParlError(f"{place}: the formula in column {at + 1} has {UNCALCULATED}")
                if cell.data_type == "e":
                    raise ParlError(f"{place}: cell {cell.coordinate} holds the error {cell.value}")
            return place, list(map(_spelled, cells))

        rows = enumerate(sheets[title].iter_rows(min_row=headers[title]), start=headers[title])
        return list(records_under(row_at(number, cells) for number, cells in rows))


def workbook_rows(file: BinaryIO, path: Path) -> Iterator[list[str]]:
    """Of the one sheet that holds a table. A cell with an error or no result counts as empty."""
    with visible_sheets(file, path) as sheets:
        widths = {
            title: max(map(_filled_cells, islice(sheet.values, HEADER_WITHIN_ROWS)), default=0)
            for title, sheet in sheets.items()
        }
        # Beside a table, a sheet with one cell to a row is notes.
        least = 2 if max(widths.values(), default=0) > 1 else 1
        if tables := [title for title, width in widths.items() if width >= least]:
            uncalculated = _uncalculated(file, path, title := _only(tables, path))
            for number, cells in enumerate(sheets[title].iter_rows()):
                yield [
                    (_currency(cell) + _plain(cell))
                    * (cell.data_type != "e" and (number, at) not in uncalculated)
                    for at, cell in enumerate(cells)
                ]


def shown_text(cell: Any) -> str:
    text = _spelled(cell)
    return str(getattr(text, "shown", text))


def shown_number(digits: str, form: str) -> str:
    """A number outside any cell, such as a chart's. Nothing for an error, such as #N/A."""
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    try:
        value = float(digits)
    except ValueError:
        return ""
    if is_date_format(form):
        return as_text(from_excel(value))
    return shown_text(SimpleNamespace(value=value, number_format=form, is_date=False))


@contextmanager
def visible_sheets(file: BinaryIO, path: Path) -> Iterator[dict[str, Any]]:
    from openpyxl import load_workbook

    with reading_workbook(path), warnings.catch_warnings(action="ignore"):  # about extensions
        with zipfile.ZipFile(file) as archive:
            check_size(archive, path)
        book: Any = load_workbook(file, read_only=True, data_only=True)
        styles = enumerate(book._cell_styles)
        book._date_formats.update(at for at, own in styles if own.numFmtId in _LOCAL_DATES)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too small a size
        yield {s.title: s for s in book.worksheets if s.sheet_state == "visible"}


@contextmanager
def reading_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except ParlError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise ParlError(f"{path} is not a readable xlsx workbook: {error}") from None


def _uncalculated(file: BinaryIO, path: Path, title: str) -> set[tuple[int, int]]:
    from parl.files.sheet_layout import layouts

    with main_part(file, path) as book:
        return next(layout for name, layout in layouts(book) if name == title).uncalculated


def _only(titles: list[str], path: Path) -> str:
    if len(titles) > 1:
        names = " and ".join(map(repr, titles))
        raise ParlError(f"{path}: the sheets {names} both fit; hide or remove all but one")
    return titles[0]


def _filled_cells(values: Iterable[Any]) -> int:
    return sum(bool(as_text(value)) for value in values)


def _spelled(cell: Any) -> str:
    kinds = int, float, datetime.date, datetime.time, datetime.timedelta
    if isinstance(cell.value, bool) or not isinstance(cell.value, kinds):
        return _plain(cell)
    if cell.number_format in _UNFORMATTED:
        return Spelled(_plain(cell))
    form = cell.number_format
    if cell.is_date:  # the formatter takes a bare full stop for the start of a second's fraction
        form = re.sub(r"(?<!\\)\.(?!0)", r"\\.", form)
    elif form.startswith(('General"', "General\\")):  # the formatter would drop the unit
        form = form.replace("General", f'"{_plain(cell).lstrip("-")}"', 1)
    shown = " ".join(_formatter().format(form, cell.value).split())
    is_negative = isinstance(cell.value, int | float) and cell.value < 0
    if is_negative and "-" not in shown:  # it is shown in red or in brackets
        shown = "-" + re.sub("[()]", "", shown).strip()
    # Excel fills a cell that it cannot show with #.
    return Spelled(_plain(cell), shown if re.search(r"\w", shown) else "")


@cache
def _formatter() -> Any:
    import ssf

    return ssf.SSF(locale="en-US", errors="pounds")


def _plain(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if type(cell.value) in (int, float):
        if cell.number_format.endswith("%"):
            return _rounded(cell.value * 100) + "%"
        if re.fullmatch("00+", cell.number_format):
            return as_text(cell.value).zfill(len(cell.number_format))
    if type(cell.value) is float:
        return _rounded(cell.value)
    return str(unescape(as_text(cell.value))).replace("\r\n", "\n")


def _currency(cell: Any) -> str:
    """In a format, `[$€-407]` is a euro sign and `[$-409]` only a locale."""
    sign = type(cell.value) in (int, float) and re.search(r"(?<!\[)[$€£¥]", cell.number_format)
    return sign[0] if sign else ""


def _rounded(number: float) -> str:
    """To the 15 digits that a spreadsheet shows."""
    return as_text(float(f"{number:.15g}"))
