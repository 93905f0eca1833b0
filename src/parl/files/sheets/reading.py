"""A workbook's sheet as a page: openpyxl reads the values, and the XML tells the rest."""

from typing import Any

from openpyxl.utils.escape import unescape

from parl.files.office import Part
from parl.files.sheet_layout import Layout, Place, place_of
from parl.files.sheets.page import Page
from parl.files.text import as_text
from parl.files.workbook import shown_text


def as_read(value: Any, form: str) -> str:
    """With all its digits, whatever its format shows, and with the leading zeros of a code."""
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    return as_text(value).zfill(len(form) * (set(form) == {"0"}))


def page_of(sheet: Any, part: Part, layout: Layout) -> Page:
    formatted: dict[Place, Any] = {}

    def spell(place: Place) -> str:
        return shown_text(formatted[place]) if place in formatted else ""

    page = Page(**vars(layout), title=sheet.title, spell=spell)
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
    height = 1 + max([*page.rows, *(row for row, _ in page.formulas)], default=0)
    for place in (place for area in page.spills for place in area.places(height, page.width)):
        page.formulas.setdefault(place, "")
    page.notes = {
        place_of(comment.get("ref")): "".join(text.text or "" for text in comment.iter("{*}t"))
        for comments in part.related("comments")
        for comment in comments.xml.iter("{*}comment")
    }
    return page
