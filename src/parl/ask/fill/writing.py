"""A draft with the answers in it, as a file of the format that its name asks for."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from parl.ask.fill.choosing import top_row
from parl.ask.fill.draft import Draft, Spot
from parl.ask.fill.records import Answers, Mark, Written
from parl.ask.results import SOURCE_COLUMNS, source_row
from parl.cells import Cell
from parl.errors import ParlError
from parl.files.sheet_layout import Place, address
from parl.files.sheets.delimited import Delimited
from parl.files.sheets.opening import Book
from parl.files.sheets.page import Edit, Page, Stored
from parl.files.sheets.table import Table
from parl.files.sheets.workbook import SUFFIXES as WORKBOOKS
from parl.files.sheets.workbook import Workbook
from parl.files.spreadsheets import MOST_CHARS, csv_bytes, xlsx_bytes

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SOURCES_HEADER = [*SOURCE_COLUMNS, "cell"]


def check_format(book: Book, sheet: Path, out: Path) -> None:
    suffix = out.suffix.lower()
    if isinstance(book, Workbook) and book.has_macros and suffix == ".xlsx":
        raise ParlError(f"{sheet} has macros, which only .xlsm keeps; end --out in .xlsm")
    if suffix in WORKBOOKS and not isinstance(book, Workbook):
        for row, cells in book.pages[0].rows.items():
            if max(map(len, cells.values())) > MOST_CHARS:
                raise ParlError(
                    f"{sheet}, row {row + 1}: a workbook's cell holds {MOST_CHARS:,} characters; "
                    "end --out in .csv"
                )


def keeps_format(book: Book, suffix: str) -> bool:
    if isinstance(book, Delimited):
        return suffix == ".csv" or book.separator == _SEPARATORS.get(suffix)
    return isinstance(book, Workbook) and suffix in WORKBOOKS


@dataclass
class Copy:
    draft: Draft
    suffix: str
    cells: list[tuple[Spot, Cell]] = field(default_factory=list)
    _marks: dict[tuple[str, Place], Mark] = field(default_factory=dict)
    _edits: dict[str, dict[Place, Edit]] = field(default_factory=dict)
    _source_headings: list[str] = field(default_factory=list)

    def put(self, answers: Answers) -> None:
        for table, sources in zip(self.draft.tables, self.draft.source_columns, strict=True):
            page, spots = table.page, self.draft.spots_of(table)
            edits = self._edits.setdefault(page.title, {})
            if self.suffix in _SEPARATORS:
                sources = sources | self._new_source_columns(table, spots, sources)
            for spot in spots:
                place, mark = spot.slot.place, spot.mark
                beside = place[0], sources.get(place[1], -1)
                is_free = beside[1] >= 0 and beside not in page.formulas
                if spot.is_wanted:
                    cell, basis = answers.get(spot.asked)
                    self.cells.append((spot, cell))
                    mark = spot.marked(cell, basis)
                    edits[place] = spot.edit(cell, mark)
                    if is_free and edits[place].text is not None:
                        edits[beside] = Edit(mark.citation)
                elif mark:
                    edits[place] = spot.tidied(mark)
                    if is_free and page.text(beside).removeprefix("'") == mark.citation:
                        edits[beside] = Edit("")
                if mark:
                    self._marks[page.title, place] = mark

    def encoded(self) -> bytes:
        """Only a workbook can hold more than the sheet that is filled."""
        book, title = self.draft.book, self.draft.page.title
        if self.suffix == ".json":
            return self._json()
        if self.suffix in _SEPARATORS:
            if not (isinstance(book, Delimited) and keeps_format(book, self.suffix)):
                separator = _SEPARATORS[self.suffix]
                book = Delimited(csv_bytes(self.draft.page.dense(), separator), Path(), separator)
            return book.edited(self._edits.get(title, {}))
        is_new = not isinstance(book, Workbook)
        if not isinstance(book, Workbook):
            header = self.draft.tables[0].block.header[-1] if self.draft.tables else 0
            book = Workbook(xlsx_bytes({"Answer": self.draft.page.dense()}, header), Path())
        for title, edits in self._edits.items():
            self._keep(title, book.edit("Answer" if is_new else title, edits))
        ours = next(filter(_is_sources_sheet, book.pages), None)
        rows = [_SOURCES_HEADER, *self._earlier_sources(ours), *self._sources()]
        book.put_sheet(ours.title if ours else "Sources", rows, replaces=bool(ours))
        return book.saved(self.suffix)

    def record(self, sheet: str, copy: str, has_edits: bool) -> Written:
        """Once it is encoded."""
        earlier, spots = self.draft.written, self.draft.spots
        closed = [(*spot.asked, spot.turn) for spot in spots if not spot.slot.is_open]
        closed = earlier.closed or closed * (not keeps_format(self.draft.book, self.suffix))
        headings = [*earlier.source_columns, *self._source_headings]
        others = {page.title for page in self.draft.book.pages} - self._edits.keys()
        marks = [*self._marks.values(), *(mark for mark in earlier.marks if mark.sheet in others)]
        return Written(sheet, copy, has_edits, marks, self.draft.names, headings, closed)

    def _keep(self, title: str, stored: dict[Place, Stored]) -> None:
        for place, own in stored.items():
            if mark := self._marks.get((title, place)):
                self._marks[title, place] = replace(
                    mark, stored=own.text, fill=own.fill or mark.fill
                )

    def _new_source_columns(
        self, table: Table, spots: Sequence[Spot], earlier: dict[int, int]
    ) -> dict[int, int]:
        """CSV has no notes, so they come after all of the sheet's own columns."""
        edits, header = self._edits[table.page.title], table.block.header
        used = (
            at + 1
            for row, at in (*edits, *table.page.formulas)
            if row in header or row in table.names
        )
        first = max([table.page.width, *used])
        wanted = sorted({spot.slot.place[1] for spot in spots if spot.is_wanted} - earlier.keys())
        taken = {heading.asked.casefold() for heading in table.headings.values()}
        for at, cited in enumerate(wanted, start=first):
            name = f"{table.headings[cited].asked} source"
            name += " (parl)" * (name.casefold() in taken)
            edits |= {(row, at): Edit("") for row in (*header, *table.block.body)}
            edits[header[-1], at] = Edit(name)
            self._source_headings.append(name)
        return {cited: at for at, cited in enumerate(wanted, start=first)}

    def _sources(self) -> Iterator[list[str]]:
        has_several = len(self._edits) > 1
        for spot, cell in self.cells:
            sheet = f"{spot.table.page.title}!" * has_several
            yield [*source_row(cell), sheet + address(spot.slot.place)]

    def _earlier_sources(self, page: Page | None) -> Iterator[list[str]]:
        """An earlier output's, for the values that still stand in some sheet of it."""
        settled = {spot.asked for spot in self.draft.spots if spot.is_wanted or spot.mark}
        settled |= {(spot.mark.row, spot.asked[1]) for spot in self.draft.spots if spot.mark}
        spots = {spot.asked: spot for spot in self.draft.spots}
        for row in page.dense()[1:] if page else ():
            spot = spots.get(asked := (row[0], row[1]))
            if any(row) and asked not in settled and (not spot or spot.has_value(row[2])):
                yield row

    def _json(self) -> bytes:
        rows, table = self.draft.page.dense(), next(iter(self.draft.tables), None)
        for (row, at), edit in self._edits.get(self.draft.page.title, {}).items():
            rows[row][at] = rows[row][at] if edit.text is None else edit.text
        header = table.block.header[-1] if table else 0
        for at, heading in table.headings.items() if table and table.block.header[1:] else ():
            rows[header][at] = heading.asked
        result = {"above": rows[:header]} if header else {}
        table_and_cells = {
            "table": {"columns": rows[header], "rows": rows[header + 1 :]},
            "cells": [asdict(cell) for _, cell in self.cells],
        }
        return json.dumps(result | table_and_cells, indent=2).encode()


def _is_sources_sheet(page: Page) -> bool:
    """One to which the user has added a column is theirs."""
    header = top_row(page)
    return len(header) == page.width > 4 and header == _SOURCES_HEADER[: len(header)]
