"""What a workbook says of its sheets beside their values, which openpyxl does not stream."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from xlsxwriter.utility import xl_rowcol_to_cell

from parl.files.office import Element, Part, attribute, child, children, is_on, is_set

Place = tuple[int, int]  # a row and a column, counted from 0


class Area(NamedTuple):
    rows: range
    columns: range

    @property
    def first(self) -> Place:
        return self.rows.start, self.columns.start

    def places(self, height: int, width: int) -> Iterator[Place]:
        """Those within a sheet of that size, since an area may take whole rows or columns."""
        return product(
            range(self.rows.start, min(self.rows.stop, height)),
            range(self.columns.start, min(self.columns.stop, width)),
        )


class Letters(NamedTuple):
    """A run of a cell's text with a font of its own."""

    text: str
    position: str  # "superscript", "subscript" or neither
    is_struck: bool


Runs = list[Letters | str]  # a run without a font has the cell's


@dataclass(eq=False)
class Layout:
    merges: list[Area] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    # Excel's own tables that have a header, each with the number of its rows of totals.
    declared: list[tuple[Area, int]] = field(default_factory=list)
    formulas: dict[Place, str] = field(default_factory=dict)
    spills: list[Area] = field(default_factory=list)  # what array formulas fill
    uncalculated: set[Place] = field(default_factory=set)  # formulas without a saved result
    letters: dict[Place, Runs] = field(default_factory=dict)


def sheet_parts(book: Part) -> dict[str, Part]:
    """Of the visible sheets, by their names."""
    return {
        sheet.get("name"): part
        for sheet in children(book.xml, "sheets/sheet")
        if sheet.get("state", "visible") == "visible" and (part := book.target(sheet))
    }


def layouts(book: Part) -> Iterator[tuple[str, Layout]]:
    strings = (text for part in book.related("sharedStrings") for text in part.streamed("si"))
    shared = {str(at): own for at, text in enumerate(strings) if (own := _runs(text))}
    # A program that cannot calculate saves 0, and asks the next one to.
    is_stale = is_on(attribute(child(book.xml, "calcPr"), "fullCalcOnLoad"))
    return ((name, _layout(part, shared, is_stale)) for name, part in sheet_parts(book).items())


def address(place: Place) -> str:
    return str(xl_rowcol_to_cell(*place))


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


def _layout(part: Part, shared: dict[str, Runs], is_stale: bool) -> Layout:
    layout, number = Layout(), -1
    for element in part.streamed("col", "row", "mergeCell"):
        size = element.get("ht") or element.get("width") or 1
        is_hidden = is_on(element.get("hidden")) or not float(size)
        if element.tag.endswith("mergeCell"):
            layout.merges.append(_area(element))
        elif element.tag.endswith("col"):
            columns = range(int(element.get("min")) - 1, min(int(element.get("max")), 2**14))
            layout.hidden_columns.update(columns if is_hidden else ())
        else:
            number = number_of(element, number)
            layout.hidden_rows.update([number] * is_hidden)
            formulas = {formula.getparent(): formula for formula in element.iter("{*}f")}
            runs = {cell: own for cell in element.iter("{*}c") if (own := _runs_in(cell, shared))}
            for at, cell in cells_of(element) if formulas or runs else ():
                if cell in formulas:
                    _add_formula(layout, (number, at), formulas[cell], is_stale)
                if cell in runs:
                    layout.letters[number, at] = runs[cell]
    for table in (table.xml for table in part.related("table")):
        if table.get("headerRowCount") != "0":
            layout.declared.append((_area(table), int(table.get("totalsRowCount", 0))))
    return layout


def _add_formula(layout: Layout, place: Place, formula: Element, is_stale: bool) -> None:
    layout.formulas[place] = f"={formula.text or ''}"
    if formula.get("t") in ("array", "dataTable") and formula.get("ref"):
        layout.spills.append(_area(formula))
    result = (cell := formula.getparent()).findtext("{*}v")
    is_missing = result is None or (not result and cell.get("t") != "str")
    if is_missing or (is_stale and result in ("", "0")):
        layout.uncalculated.add(place)


def _runs_in(cell: Element, shared: dict[str, Runs]) -> Runs | None:
    if cell.get("t") == "inlineStr":
        return _runs(child(cell, "is"))
    return shared.get(cell.findtext("{*}v")) if shared and cell.get("t") == "s" else None


def _runs(text: Element | None) -> Runs:
    runs: Runs = []
    for run in () if text is None else text.iterchildren("{*}r"):
        words, font = str(unescape(run.findtext("{*}t") or "")), child(run, "rPr")
        position, is_struck = attribute(child(font, "vertAlign")), is_set(child(font, "strike"))
        runs.append(words if font is None else Letters(words, position, is_struck))
    return runs


def _area(element: Element) -> Area:
    left, top, right, bottom = range_boundaries(element.get("ref"))
    return Area(range((top or 1) - 1, bottom or 2**20), range((left or 1) - 1, right or 2**14))
