"""A workbook's visible sheets as pages: openpyxl reads the values, and the XML tells the rest."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

from lxml import etree
from openpyxl import load_workbook
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from parl.files.sheets.notes import notes_of
from parl.files.sheets.package import MAIN, Element, Package
from parl.files.sheets.page import Area, Page, Place
from parl.files.text import as_text
from parl.files.workbook import _spelled

_TRUE = ("1", "true")
_MOST_ROWS, _MOST_COLUMNS = 2**20, 2**14


def read_pages(data: bytes, package: Package, parts: dict[str, str]) -> Iterator[Page]:
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        book: Any = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                page = _values_of(sheet)
                _add_structure(page, package, parts[sheet.title])
                yield page


def place_of(reference: str) -> Place:
    row, column = coordinate_to_tuple(reference)
    return row - 1, column - 1


def number_of(row: Element, previous: int) -> int:
    """A row need not state it."""
    return int(float(row.get("r"))) - 1 if row.get("r") else previous + 1


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """Each with its column, which it need not state either."""
    at = -1
    for cell in row.iterchildren(f"{MAIN}c"):
        at = place_of(cell.get("r"))[1] if cell.get("r") else at + 1
        yield at, cell


def as_read(value: Any, form: str) -> str:
    """With all its digits, whatever its format shows, and with the leading zeros of a code."""
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    return as_text(value).zfill(len(form) * (set(form) == {"0"}))


def _values_of(sheet: Any) -> Page:
    formatted: dict[Place, Any] = {}

    def spell(place: Place) -> str:
        return getattr(_spelled(formatted[place]), "shown", "") if place in formatted else ""

    page = Page(sheet.title, spell=spell)
    sheet.reset_dimensions()  # some writers state too small a size
    for row in sheet.iter_rows():
        if cells := [cell for cell in row if cell.value not in (None, "")]:
            number = cells[0].row - 1
            page.rows[number] = {
                cell.column - 1: as_read(cell.value, cell.number_format) for cell in cells
            }
            numbers = (cell for cell in cells if cell.data_type in "nd")
            formatted |= {(number, cell.column - 1): cell for cell in numbers}
            if all(cell.font.b for cell in cells):
                page.bold_rows.add(number)
    return page


def _add_structure(page: Page, package: Package, part: str) -> None:
    number, results = -1, []
    tags = [MAIN + name for name in ("col", "row", "mergeCell")]
    with package.open(part) as file:
        for _, element in etree.iterparse(file, tag=tags, resolve_entities=False, huge_tree=True):
            is_hidden = element.get("hidden") in _TRUE
            if element.tag == f"{MAIN}mergeCell":
                page.merges.append(_area(element.get("ref")))
            elif element.tag == f"{MAIN}col":
                columns = range(int(element.get("min")) - 1, int(element.get("max")))
                page.hidden_columns.update(columns if is_hidden else ())
            else:
                number = number_of(element, number)
                page.hidden_rows.update([number] * is_hidden)
                results += _add_formulas(page, element, number)
            element.clear()
    for area in results:
        for place in area.places(number + 1, page.width):
            page.formulas.setdefault(place, "")
    for table in map(package.read, package.related(part, "table").values()):
        if table.get("headerRowCount") != "0":
            page.declared.append((_area(table.get("ref")), int(table.get("totalsRowCount", 0))))
    page.notes = notes_of(package, part)


def _add_formulas(page: Page, row: Element, number: int) -> list[Area]:
    """Returns the areas that their results spill over."""
    areas = []
    for at, cell in cells_of(row) if row.find(f"*/{MAIN}f") is not None else ():
        if (formula := cell.find(f"{MAIN}f")) is not None:
            page.formulas[number, at] = f"={formula.text or ''}"
            if not (cell.findtext(f"{MAIN}v") or cell.get("t") in ("str", "inlineStr")):
                page.uncalculated.add((number, at))
            if formula.get("t") in ("array", "dataTable"):
                areas.append(_area(formula.get("ref")))
    return areas


def _area(reference: str) -> Area:
    left, top, right, bottom = range_boundaries(reference)
    rows = range((top or 1) - 1, bottom or _MOST_ROWS)
    return Area(rows, range((left or 1) - 1, right or _MOST_COLUMNS))
