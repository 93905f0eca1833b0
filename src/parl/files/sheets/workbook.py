"""An xlsx or xlsm workbook, of which only the edited cells and one sheet of our own change."""

import datetime
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import count, starmap
from pathlib import Path

from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from parl.errors import ParlError
from parl.files.office import Element, is_on
from parl.files.sheet_layout import Place, address, cells_of, layouts, number_of, sheet_parts
from parl.files.sheets.notes import write_notes, write_text
from parl.files.sheets.package import (
    MAIN,
    OFFICE_TYPE,
    RELATION_ID,
    Package,
    child,
    insert,
    new_root,
)
from parl.files.sheets.page import Edit, Edits, Stored
from parl.files.sheets.reading import as_read, page_of
from parl.files.sheets.styles import Styles
from parl.files.spreadsheets import NUMBER, Rows, inert
from parl.files.workbook import reading_workbook, visible_sheets

_TYPES = {
    ".xlsx": f"{OFFICE_TYPE}spreadsheetml.sheet.main+xml",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}
SUFFIXES = tuple(_TYPES)
_AMBER = "FFFFD68A"
_DOUBTFUL = (
    f'<fill xmlns="{MAIN[1:-1]}"><patternFill patternType="solid"><fgColor rgb="{_AMBER}"/>'
    "</patternFill></fill>"
)
_AFTER_CALCULATION = (
    "oleSize customWorkbookViews pivotCaches smartTagPr smartTagTypes webPublishing "
    "fileRecoveryPr webPublishObjects extLst"
)
# No leading zero, and no lone comma, since 1,234 has two readings.
_AMOUNT = re.compile(
    r"-?(?=[\d.,]{1,15}\Z)(?:(?:0|[1-9]\d*)(?:\.\d+)?|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+|,\d{3}))",
    re.ASCII,
)


class Workbook:
    def __init__(self, data: bytes, path: Path) -> None:
        with reading_workbook(path):
            self._package = Package(data, path)
            book = self._main = self._package.main
            if book.name.endswith(".bin") or book.xml.tag != f"{MAIN}workbook":
                raise ParlError(f"{path} is a binary or strict workbook; save it as plain xlsx")
            self._parts, self._styles = sheet_parts(book), Styles(self._package)
            with visible_sheets(io.BytesIO(data), path) as sheets:
                self.pages = [
                    page_of(sheets[title], self._parts[title], layout)
                    for title, layout in layouts(book)
                    if title in sheets
                ]
        self.has_macros = bool(book.related("vbaProject"))
        options = book.xml.find(f"{MAIN}workbookPr")
        is_mac = options is not None and is_on(options.get("date1904"))
        self._epoch = MAC_EPOCH if is_mac else WINDOWS_EPOCH

    def edit(self, title: str, edits: Edits) -> dict[Place, Stored]:
        """Returns what became of those that set a text."""
        part, stored = self._parts[title], {}
        for place, cell in _cells_at(self._package.edit(part.name), edits):
            edit, style, stays_text = edits[place], int(cell.get("s", 0)), False
            own = self._styles.fill(style)
            is_coloured = _AMBER in own.upper()
            fill = None if edit.is_doubtful in (None, is_coloured) else edit.fill
            fill = _DOUBTFUL if edit.is_doubtful and not is_coloured else fill
            if edit.text is not None:
                form = self._styles.number_format(style)
                _write(cell, edit.text, number := self._number(edit, form))
                stays_text = not number and (inert(edit.text) != edit.text or edit.text.isdigit())
                text = edit.day if is_date_format(form) else number and as_read(float(number), form)
                stored[place] = Stored(text if number else edit.text, own * (fill == _DOUBTFUL))
            if (changed := self._styles.changed(style, fill, stays_text)) != style:
                cell.set("s", str(changed))
        notes = {place: edit.note for place, edit in edits.items() if edit.note is not None}
        write_notes(self._package, part, notes)
        return stored

    def put_sheet(self, title: str, rows: Rows, replaces: bool) -> None:
        """It goes last, under another name if that one is taken."""
        root = self._package.edit(self._parts[title].name) if replaces else self._new_sheet(title)
        for size in root.findall(f"{MAIN}dimension"):
            root.remove(size)
        (data := root.find(f"{MAIN}sheetData")).clear()
        self._package.stream(data, starmap(_row, enumerate(rows)))

    def saved(self, suffix: str) -> bytes:
        book = self._package.edit(self._main.name)
        if (calculation := book.find(f"{MAIN}calcPr")) is None:
            calculation = insert(book, "calcPr", _AFTER_CALCULATION)
        calculation.set("fullCalcOnLoad", "1")  # formulas may use the new cells
        self._package.set_type(self._main.name, _TYPES[suffix])
        return self._package.saved()

    def _number(self, edit: Edit, form: str) -> str:
        """The text as a number, if the cell's format would then show the same value."""
        text, code = edit.text or "", re.sub(r'"[^"]*"|\\.', "", form)
        if is_date_format(form):
            if edit.day < "1904" or "d" not in code.lower():  # Excel has no earlier ones
                return ""
            return str(int(to_excel(datetime.date.fromisoformat(edit.day), self._epoch)))
        if "%" in code:
            is_share = text.endswith("%") and _AMOUNT.fullmatch(share := text[:-1].strip())
            return f"{Decimal(share.replace(',', '')) / 100:f}" if is_share else ""
        is_number = code != "@" and (_AMOUNT if re.search("[0#]", code) else NUMBER).fullmatch(text)
        return text.replace(",", "") if is_number else ""

    def _new_sheet(self, title: str) -> Element:
        root = new_root(f"{MAIN}worksheet")
        view = child(child(root, "sheetViews"), "sheetView", workbookViewId="0")
        child(view, "pane", ySplit="1", topLeftCell="A2", activePane="bottomLeft", state="frozen")
        child(child(root, "cols"), "col", min="1", max="20", width="18", customWidth="1")
        child(root, "sheetData")
        kind = "worksheet", "xl/worksheets/sheet{}.xml", "spreadsheetml.worksheet+xml"
        id, _ = self._package.add(self._main, *kind, root)
        book = self._package.edit(self._main.name)
        if book.find(f"{MAIN}bookViews") is None:  # which the sheet's view refers to
            child(insert(book, "bookViews", "sheets"), "workbookView")
        sheets = book.find(f"{MAIN}sheets")
        taken = {sheet.get("name").casefold() for sheet in sheets}
        names = (f"{title} ({number})" if number > 1 else title for number in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        number = 1 + max(int(sheet.get("sheetId")) for sheet in sheets)
        child(sheets, "sheet", name=name, sheetId=str(number)).set(RELATION_ID, id)
        return root


def _cells_at(sheet: Element, places: Mapping[Place, object]) -> Iterator[tuple[Place, Element]]:
    """A cell that the file lacks is made, with the style that its row or column gives it."""
    wanted: dict[int, list[int]] = {}
    for number, at in sorted(places):
        wanted.setdefault(number, []).append(at)
    columns, number = sheet.findall(f"{MAIN}cols/{MAIN}col[@style]"), -1
    for row in sheet.iterfind(f"{MAIN}sheetData/{MAIN}row"):
        if (number := number_of(row, number)) not in wanted:
            continue
        cells, others = dict(cells_of(row)), row.findall(f"{MAIN}extLst")
        for at in (at for at in wanted[number] if at not in cells):
            own = (col for col in columns if int(col.get("min")) <= at + 1 <= int(col.get("max")))
            is_styled = is_on(row.get("customFormat"))
            style = row.get("s") if is_styled else next((col.get("style") for col in own), None)
            cells[at] = child(row, "c", **{"s": style} if style else {})
        for at, cell in cells.items():
            cell.set("r", address((number, at)))
        row[:] = [*(cells[at] for at in sorted(cells)), *others]
        row.attrib.pop("spans", None)
        yield from (((number, at), cells[at]) for at in wanted[number])


def _row(number: int, texts: Sequence[str]) -> Element:
    row = new_root(f"{MAIN}row")
    row.set("r", str(number + 1))
    for at, text in enumerate(texts):
        if text:
            _write(
                child(row, "c", r=address((number, at))), text, text * bool(NUMBER.fullmatch(text))
            )
    return row


def _write(cell: Element, text: str, number: str) -> None:
    del cell[:]
    cell.attrib.pop("t", None)
    if number:
        child(cell, "v").text = number
    elif text:
        cell.set("t", "inlineStr")
        write_text(child(cell, "is"), text)
