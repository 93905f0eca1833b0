"""Workbooks and delimited files. Each visible sheet is a section, with its tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openpyxl.utils.cell import get_column_letter

from parl.corpus.formats.blocks import Block, Heading
from parl.corpus.formats.drawings import chart, is_large, paragraphs
from parl.corpus.formats.inline import POSITIONS, Run, Style, text_of
from parl.corpus.formats.markdown import Converted, Writer
from parl.corpus.formats.regions import tables_in
from parl.corpus.formats.symbols import in_font
from parl.corpus.formats.tables import Grid, Merge
from parl.files.delimited import read_rows
from parl.files.office import Part, attribute, child, children, is_on, main_part
from parl.files.sheet_layout import Layout, Letters, Place, address, layouts, sheet_parts
from parl.files.text import read_text
from parl.files.workbook import UNCALCULATED, shown_text, visible_sheets

_NAMED_CELLS = 3


def read_xlsx(path: Path) -> Converted:
    writer = Writer()
    found: dict[str, list[Block]] = {}
    with (
        main_part(path, path) as book,
        path.open("rb") as file,
        visible_sheets(file, path) as sheets,
    ):
        shown, parts = dict(layouts(book)), sheet_parts(book)
        for name in (sheet.get("name") for sheet in children(book.xml, "sheets/sheet")):
            notes = [] if name in shown else ["it is hidden"]
            grid = _grid(sheets[name], shown[name], notes) if name in sheets else Grid([])
            blocks = list(tables_in(grid, notes))
            blocks += _drawn(parts[name], set(sheets), notes) if name in shown else ()
            writer.left_out += (f"sheet {name!r}: {note}" for note in notes)
            found |= {name: blocks} if blocks else {}
    for name, blocks in found.items():
        writer.write([Heading(1, name if len(found) > 1 else ""), *blocks])
    return writer.finish()


def read_delimited(path: Path) -> Converted:
    writer = Writer()
    writer.write(tables_in(Grid(read_rows(read_text(path), path)), writer.left_out))
    return writer.finish()


def _grid(sheet: Any, layout: Layout, notes: list[str]) -> Grid:
    headers = {area.rows.start for area, _ in layout.declared}
    grid = Grid([], [Merge(*merge) for merge in layout.merges], headers)
    errors, missing, used = list[Place](), list[Place](), set[int]()
    for number, cells in enumerate(sheet.iter_rows()):
        texts, bold = [""] * len(cells), []
        for at, cell in enumerate(cells):
            is_seen = number not in layout.hidden_rows and at not in layout.hidden_columns
            if (number, at) in layout.uncalculated or cell.data_type == "e":
                (errors if cell.data_type == "e" else missing).extend([(number, at)] * is_seen)
            elif cell.value is not None:
                texts[at] = _text(cell, layout.letters.get((number, at)))
                bold += [bool(cell.font.b)] * (is_seen and bool(texts[at]))
                used.add(at)
        while texts and not texts[-1]:
            texts.pop()
        grid.rows.append(texts)
        grid.mark(number, bold)
    rows = [number for number in range(len(grid.rows)) if number not in layout.hidden_rows]
    hidden = sum(any(row) for row in grid.rows) - sum(any(grid.rows[number]) for number in rows)
    notes += [f"{hidden} hidden or filtered rows"] * bool(hidden)
    notes += (
        f"the hidden column {get_column_letter(at + 1)}"
        for at in sorted(used & layout.hidden_columns)
    )
    notes += [f"the errors in {_cells(errors)}"] * bool(errors)
    notes += [f"the formulas in {_cells(missing)} have {UNCALCULATED}"] * bool(missing)
    # One blank column of each run is enough to keep tables apart.
    columns = sorted({*used, *(at + 1 for at in used)} - layout.hidden_columns)
    return grid.part(rows, columns)


def _text(cell: Any, letters: list[Letters | str] | None) -> str:
    font = cell.font
    text = "" if cell.number_format == ";;;" else in_font(shown_text(cell), font.name or "")
    if not (letters or font.strike):
        return text
    runs = (
        Letters(run, "", font.strike) if isinstance(run, str) else run for run in letters or [text]
    )
    return text_of(
        Run(run.text, Style.STRUCK if run.is_struck else POSITIONS.get(run.position, Style.PLAIN))
        for run in runs
    )


def _drawn(sheet: Part, visible: set[str], notes: list[str]) -> Iterator[Block]:
    """Text boxes, and charts of values that no visible sheet has."""
    notes += ["its comments"] * bool(sheet.related("comments"))
    for drawing in sheet.related("drawing"):
        for shape in children(drawing.xml, ".//sp"):
            if not is_on(attribute(child(shape, "*/cNvPr"), "hidden")):
                yield from paragraphs(child(shape, "txBody"))
        for part in drawing.related("chart"):
            references = (own.text or "" for own in children(part.xml, ".//ser//f"))
            sources = {own.rpartition("!")[0].strip("('").replace("''", "'") for own in references}
            yield from () if sources and sources <= visible else chart(part.xml)
        notes += ["a picture"] * any(map(is_large, children(drawing.xml, ".//pic/spPr/xfrm/ext")))


def _cells(places: list[Place]) -> str:
    names = list(map(address, places[:_NAMED_CELLS]))
    more = len(places) - len(names)
    return ", ".join(names) + f" and {more} more cells" * bool(more)
