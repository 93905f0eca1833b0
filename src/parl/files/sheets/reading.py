"""A workbook's visible sheets as pages: openpyxl reads the values, and the XML tells the rest."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from parl.files.office import Element, main_part
from parl.files.sheet_layout import Layout, layouts
from parl.files.sheets.page import Area, Page, Place
from parl.files.text import as_text
from parl.files.workbook import shown_text, visible_sheets


def read_pages(data: bytes, path: Path) -> list[Page]:
    with (
        visible_sheets(io.BytesIO(data), path) as sheets,
        main_part(io.BytesIO(data), path) as book,
    ):
        found = ((sheets[title], layout) for title, layout in layouts(book) if title in sheets)
        return [_with_layout(_values_of(sheet), layout) for sheet, layout in found]


def place_of(reference: str) -> Place:
    row, column = coordinate_to_tuple(reference.partition(":")[0])
    return row - 1, column - 1


def number_of(row: Element, previous: int) -> int:
    """A row need not state it."""
    return int(float(row.get("r"))) - 1 if row.get("r") else previous + 1


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """Each with its column, which it need not state either."""
    at = -1
    for cell in row.iterchildren("{*}c"):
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
        return shown_text(formatted[place]) if place in formatted else ""

    page = Page(sheet.title, spell=spell)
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


def _with_layout(page: Page, layout: Layout) -> Page:
    page.merges = [Area(*merge) for merge in layout.merges]
    page.hidden_rows, page.hidden_columns = layout.hidden_rows, layout.hidden_columns
    page.uncalculated, number, spills = layout.uncalculated, -1, []
    for row in layout.part.streamed("row"):
        number = number_of(row, number)
        for at, cell in cells_of(row) if row.find("*/{*}f") is not None else ():
            if (formula := cell.find("{*}f")) is not None:
                page.formulas[number, at] = f"={formula.text or ''}"
                if formula.get("t") in ("array", "dataTable"):
                    spills.append(_area(formula.get("ref")))
    for place in (place for area in spills for place in area.places(number + 1, page.width)):
        page.formulas.setdefault(place, "")
    for table in (part.xml for part in layout.part.related("table")):
        if table.get("headerRowCount") != "0":
            page.declared.append((_area(table.get("ref")), int(table.get("totalsRowCount", 0))))
    page.notes = {
        place_of(comment.get("ref")): "".join(text.text or "" for text in comment.iter("{*}t"))
        for part in layout.part.related("comments")
        for comment in part.xml.iter("{*}comment")
    }
    return page


def _area(reference: str) -> Area:
    left, top, right, bottom = range_boundaries(reference)
    return Area(range(top - 1, bottom), range(left - 1, right))
