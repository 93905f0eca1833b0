"""Which cells of a sheet are parl's to write, and what goes into them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from parl.ask.fill.choosing import NOTE_START, is_blank, where
from parl.ask.fill.evidence import Basis, Evidence
from parl.ask.fill.records import Mark, Written
from parl.ask.results import citation_of
from parl.cells import Cell, WhyEmpty
from parl.files.sheet_layout import Place
from parl.files.sheets.opening import Book
from parl.files.sheets.page import Edit, Page
from parl.files.sheets.table import Slot, Table
from parl.tables.values import dates_in, read_value

_QUOTED_CHARS = 400
_NAMED = 10


@dataclass
class Spot:
    """A cell of a table, with what an earlier fill wrote there."""

    table: Table
    slot: Slot
    turn: int
    mark: Mark | None
    is_wanted: bool

    @property
    def asked(self) -> tuple[str, str]:
        return self.slot.name, self.slot.heading.asked

    @property
    def text(self) -> str:
        return self.table.page.text(self.slot.place)

    @property
    def is_left_blank(self) -> bool:
        return not (self.is_wanted or self.table.page.shown(self.slot.place))

    def marked(self, cell: Cell, basis: Basis) -> Mark:
        names = self.table.page.title, self.slot.name, self.slot.heading, self.turn
        mark = Mark(*names, cell.value, _note_of(cell), citation_of(cell), basis, cell.value, "")
        if not self.mark:
            return mark
        stored = self.mark.stored if self.mark.value == cell.value else cell.value
        return replace(mark, stored=stored, fill=self.mark.fill)

    def has_value(self, value: str) -> bool:
        """In any form in which a cell stores or shows it."""
        return bool(
            {value, _day_in(value)} & {self.text, self.table.page.shown(self.slot.place)} - {""}
        )

    def edit(self, cell: Cell, mark: Mark) -> Edit:
        if self.mark == mark and mark.stands_in(self.text):
            return Edit()  # they may have taken its note or its colour away
        is_doubtful = cell.is_marked or cell.why_empty in (WhyEmpty.DOUBTFUL, WhyEmpty.AMBIGUOUS)
        note = mark.note if self._has_no_note_of_theirs else None
        return Edit(mark.value, note, is_doubtful, mark.fill, _day_in(mark.value))

    def tidied(self, mark: Mark) -> Edit:
        """The user's correction does not stand under our source."""
        return Edit(None, "" if self._has_no_note_of_theirs else None, False, mark.fill)

    @property
    def _has_no_note_of_theirs(self) -> bool:
        note = self.table.page.notes.get(self.slot.place)
        if note is not None and self.mark:
            return note.split() == self.mark.note.split()
        return note is None or note.startswith(NOTE_START)


@dataclass
class Draft:
    """The user's sheet, or an earlier copy that they have edited."""

    path: Path
    book: Book
    tables: list[Table]
    written: Written
    evidence: Evidence

    @cached_property
    def source_columns(self) -> list[dict[int, int]]:
        """For each table."""
        return [table.source_columns(self.written.source_columns) for table in self.tables]

    @cached_property
    def spots(self) -> list[Spot]:
        return list(self._spots())

    @property
    def page(self) -> Page:
        """The first that is filled."""
        return self.tables[0].page if self.tables else self.book.pages[0]

    @property
    def names(self) -> str | None:
        """The heading over the rows' names, unless those are in the first column."""
        nouns = {table.noun if table.is_named_later else None for table in self.tables}
        return nouns.pop() if len(nouns) == 1 else None

    def spots_of(self, table: Table) -> list[Spot]:
        return [spot for spot in self.spots if spot.table is table]

    def notices(self) -> Iterator[str]:
        for table, sources in zip(self.tables, self.source_columns, strict=True):
            page, place = table.page, where(self.path, table.page)
            if table.is_named_later:
                yield f"{place}: the rows are named by the column {table.noun!r}"
            header = table.block.header[-1]
            if any(own.page is page and own.block.body[0] < header for own in self.tables):
                yield f"{place}: row {header + 1} is taken as the header of another table"
            blanks = (own.slot.place for own in self.spots_of(table) if own.is_left_blank)
            if hidden := sum(map(page.is_hidden, blanks)):
                yield f"{place}: {hidden} blank cells are hidden, and stay blank"
            asked = table.headings.keys() - {table.key, *sources.values()}
            rows = (row for row in table.block.body if row in page.rows and row not in table.names)
            gapped = [
                str(row + 1) for row in rows if not all(page.shown((row, at)) for at in asked)
            ]
            if listed := ", ".join(gapped[:_NAMED]) + ", …" * bool(gapped[_NAMED:]):
                yield f"{place}: totals, remarks and unnamed rows are not asked: row {listed}"

    def _spots(self) -> Iterator[Spot]:
        titles = {page.title for page in self.book.pages}
        marks = {
            (mark.sheet if mark.sheet in titles else "", mark.row, heading, mark.turn): mark
            for mark in self.written.marks  # whose sheet may have another name by now
            for heading in mark.headings
        }
        closed, turns = set(self.written.closed), Counter[tuple[str, str, str]]()
        for table, sources in zip(self.tables, self.source_columns, strict=True):
            title, names = table.page.title, set(table.names.values())
            strays = {  # whose row was given another name
                (heading, *(mark.note if table.page.notes else mark.citation).split()): mark
                for (sheet, name, heading, _), mark in marks.items()
                if sheet in (title, "") and name not in names
            }
            for slot in table.slots(sources.values()):
                turn = turns[title, slot.name, slot.heading.asked]
                turns[title, slot.name, slot.heading.asked] += 1
                keys = (
                    (own, slot.name, name, turn) for own in (title, "") for name in slot.heading
                )
                mark = next(filter(None, map(marks.get, keys)), None)
                if strays and not mark:
                    beside = slot.place[0], sources.get(slot.place[1], -1)
                    cited = table.page.notes.get(slot.place) or table.page.text(beside)
                    if cited and self.evidence.is_found(slot.name):
                        mark = strays.get((slot.heading.asked, *cited.split()))
                is_open = slot.is_open and (slot.name, slot.heading.asked, turn) not in closed
                is_wanted = self._is_wanted(table, slot.place, mark, is_open)
                yield Spot(table, slot, turn, mark, is_wanted)

    def _is_wanted(self, table: Table, place: Place, mark: Mark | None, is_open: bool) -> bool:
        text = table.page.text(place).strip()
        if not mark or place in table.page.formulas:
            return is_open and is_blank(text)
        if text:
            return mark.stands_in(text)
        # A value that they deleted would only come back, until its documents change.
        return not (mark.value and self.evidence.holds(mark.row, mark.basis))


def _day_in(value: str) -> str:
    """If it is a whole date with one reading, and nothing more."""
    is_date = any(found[0] == value for found in dates_in(value))
    day = str(own.normalised) if is_date and (own := read_value(value, "date")) else ""
    return day if day.count("-") == 2 else ""


def _note_of(cell: Cell) -> str:
    if cell.why_empty is WhyEmpty.UNFINISHED:
        return ""
    lines = [NOTE_START + citation_of(cell)]
    if cell.why_empty is WhyEmpty.DOUBTFUL and cell.words:
        lines.append(f"Held back: {cell.words}")
    if cell.source and cell.why_empty in (None, WhyEmpty.DOUBTFUL):
        passage = cell.source.passage
        start = max(cell.span[0] - _QUOTED_CHARS // 2, 0) if cell.span else 0
        end = start + _QUOTED_CHARS
        lines.append(f"“{'…' * bool(start)}{passage[start:end]}{'…' * bool(passage[end:])}”")
    return "\n".join(lines)
