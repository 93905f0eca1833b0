"""Excel workbooks. Cells are read as they are shown, and dates as year-month-day."""

import io
import re
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from parl.errors import ParlError
from parl.files.grid import HEADER_WITHIN_ROWS, is_header, no_header, records_under
from parl.files.record import Needed, Record
from parl.files.text import MAX_FILE_MIB, as_text


def read_workbook(data: bytes, path: Path, needed: Needed) -> list[Record]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            return _read(data, path, needed)
    except ParlError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise ParlError(f"{path} is not a readable xlsx workbook: {error}") from None


def _read(data: bytes, path: Path, needed: Needed) -> list[Record]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_MIB << 20:
            raise ParlError(f"{path} unpacks to over {MAX_FILE_MIB} MiB, the most that is read")
    book: Any = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    headers = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state too small a size
        top = enumerate(islice(sheet.values, HEADER_WITHIN_ROWS), start=1)
        number = next((n for n, row in top if is_header(list(map(as_text, row)), needed)), None)
        if number and sheet.sheet_state == "visible":
            headers[sheet.title] = number
    if not headers:
        raise no_header(path, needed)
    if len(headers) > 1:
        names = " and ".join(map(repr, headers))
        raise ParlError(f"{path}: the sheets {names} both fit; hide or remove all but one")
    ((title, first),) = headers.items()

    def row_at(number: int, cells: Any) -> tuple[str, list[str]]:
        place = f"{path}, sheet {title!r}, row {number}"
        return place, [unescape(_shown(cell, place)).replace("\r\n", "\n") for cell in cells]

    rows = enumerate(book[title].iter_rows(min_row=first), start=first)
    return list(records_under(row_at(number, cells) for number, cells in rows))


def _shown(cell: Any, place: str) -> str:
    if cell.data_type == "e":
        raise ParlError(f"{place}: cell {cell.coordinate} holds the error {cell.value}")
    if type(cell.value) in (int, float):
        if cell.number_format.endswith("%"):
            return _rounded(cell.value * 100) + "%"
        if re.fullmatch("00+", cell.number_format):
            return as_text(cell.value).zfill(len(cell.number_format))
    return _rounded(cell.value) if type(cell.value) is float else as_text(cell.value)


def _rounded(number: float) -> str:
    """To the 15 digits that a spreadsheet shows."""
    return as_text(float(f"{number:.15g}"))
