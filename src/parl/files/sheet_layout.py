"""What a workbook says of its sheets beside their values, which openpyxl does not stream."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from parl.files.office import Element, Part, attribute, child, children, is_on, is_set

Place = tuple[int, int]  # a row and a column, from 0


class Letters(NamedTuple):
    """A run of a cell's text with a font of its own."""

    text: str
    position: str  # "superscript", "subscript" or neither
    is_struck: bool


@dataclass
class Layout:
    part: Part
    merges: list[tuple[range, range]] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    header_rows: set[int] = field(default_factory=set)  # of Excel's own tables
    uncalculated: set[Place] = field(default_factory=set)
    letters: dict[Place, list[Letters | str]] = field(default_factory=dict)


def layouts(book: Part) -> Iterator[tuple[str, Layout]]:
    """Of the visible sheets, by their names."""
    strings = (text for part in book.related("sharedStrings") for text in part.streamed("si"))
    shared = {str(at): own for at, text in enumerate(strings) if (own := _letters(text))}
    # A program that cannot calculate saves 0, and asks the next one to.
    is_stale = is_on(attribute(child(book.xml, "calcPr"), "fullCalcOnLoad"))
    for sheet in children(book.xml, "sheets/sheet"):
        if sheet.get("state", "visible") == "visible" and (part := book.target(sheet)):
            yield sheet.get("name"), _layout(part, shared, is_stale)


def _layout(part: Part, shared: dict[str, list[Letters | str]], is_stale: bool) -> Layout:
    layout, row = Layout(part), -1
    for element in part.streamed("col", "row", "mergeCell"):
        size = element.get("ht") or element.get("width") or 1
        is_hidden = is_on(element.get("hidden")) or not float(size)
        if element.tag.endswith("mergeCell"):
            layout.merges.append(_extent(element.get("ref")))
        elif element.tag.endswith("col"):
            columns = range(int(element.get("min")) - 1, min(int(element.get("max")), 2**14))
            layout.hidden_columns.update(columns if is_hidden else ())
        else:
            row = int(element.get("r", row + 2)) - 1
            layout.hidden_rows.update([row] * is_hidden)
            for formula in element.iter("{*}f"):
                result = (cell := formula.getparent()).findtext("{*}v")
                is_missing = result is None or (not result and cell.get("t") != "str")
                if is_missing or (is_stale and result in ("", "0")):
                    layout.uncalculated.add(_place(row, cell))
            for cell in element.iter("{*}c"):
                own = shared.get(cell.findtext("{*}v")) if shared and cell.get("t") == "s" else None
                if own := own or (cell.get("t") == "inlineStr" and _letters(child(cell, "is"))):
                    layout.letters[_place(row, cell)] = own
    for table in (table.xml for table in part.related("table")):
        if table.get("headerRowCount") != "0":
            layout.header_rows.add(_extent(table.get("ref"))[0].start)
    return layout


def _letters(text: Element | None) -> list[Letters | str]:
    """A run without a font has the cell's."""
    runs: list[Letters | str] = []
    for run in () if text is None else text.iterchildren("{*}r"):
        words, font = str(unescape(run.findtext("{*}t") or "")), child(run, "rPr")
        position, is_struck = attribute(child(font, "vertAlign")), is_set(child(font, "strike"))
        runs.append(words if font is None else Letters(words, position, is_struck))
    return runs


def _place(row: int, cell: Element) -> Place:
    name = cell.get("r")
    return row, coordinate_to_tuple(name)[1] - 1 if name else cell.getparent().index(cell)


def _extent(reference: str) -> tuple[range, range]:
    left, top, right, bottom = range_boundaries(reference)
    return range((top or 1) - 1, bottom or 2**20), range((left or 1) - 1, right or 2**14)
