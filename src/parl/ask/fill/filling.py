"""A fill from start to end."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from parl.ask.answering import Answer
from parl.ask.batch import Batch
from parl.ask.fill.choosing import Choice, chosen_tables
from parl.ask.fill.draft import Draft
from parl.ask.fill.evidence import Evidence
from parl.ask.fill.parts import Part, parts_of
from parl.ask.fill.records import Answers, Written
from parl.ask.fill.writing import Copy, keeps_format
from parl.ask.results import digest_of, write_output
from parl.cells import Cell, WhyEmpty
from parl.errors import ParlError
from parl.files.sheets.opening import Book, open_book
from parl.files.sheets.workbook import Workbook
from parl.spending.cache import key_of
from parl.tables.tool import LEFT_OUT


@dataclass
class Fill:
    sheet: Path
    book: Book
    out: Path
    traces: Path
    choice: Choice
    evidence: Evidence

    def __post_init__(self) -> None:
        self._answers = Answers(self.traces, self.evidence)
        self._seen = digest_of(self.out)
        self._draft, notices = self._drafted()
        for notice in notices:
            logging.getLogger("parl").warning("%s", notice)

    def parts(self, for_workers: bool) -> list[Part]:
        """The questions for the cells that have no answer from the documents as they are now."""
        parts, seen = [], set()
        for table in self._draft.tables:
            wanted = (spot.asked for spot in self._draft.spots_of(table) if spot.is_wanted)
            waiting = [asked for asked in wanted if asked not in seen and self._is_waiting(asked)]
            parts += parts_of(table.noun, waiting, for_workers)
            seen.update(waiting)
        return parts

    def ask(self, batch: Batch, parts: list[Part], context: Mapping[str, Any]) -> None:
        def keep(number: int, answer: Answer) -> None:
            self._answers.add(parts[number].cells(answer).values())

        names = (key for part in parts for key in part.keys)
        self.evidence.note_rows(names, with_stamp=not all(part.for_workers for part in parts))
        shared = {**context, LEFT_OUT: self.evidence.left_out}
        batch.ask([(part.question, shared | part.context) for part in parts], keep)

    def write(self) -> list[Cell]:
        """Returns the cells that were asked for. A first copy is made once one is finished."""
        if digest_of(self.out) != self._seen:  # they saved it in the meantime
            self._draft, _ = self._drafted()
        copy = Copy(self._draft, self.out.suffix.lower())
        copy.put(self._answers)
        cells = [cell for _, cell in copy.cells]
        if self.out.exists() or any(cell.why_empty is not WhyEmpty.UNFINISHED for cell in cells):
            write_output(self.out, copy.encoded(), self.sheet)
            has_edits = self._draft.path == self.out
            copy.record(self._cells_digest, digest_of(self.out), has_edits).write(self.traces)
        return cells

    def _is_waiting(self, asked: tuple[str, str]) -> bool:
        return self._answers.get(asked)[0].why_empty is WhyEmpty.UNFINISHED

    @cached_property
    def _cells_digest(self) -> str:
        """Saving the sheet again does not change it."""
        cells = [
            (row, at, text)
            for page in self.book.pages
            for row, own in page.rows.items()
            for at, text in own.items()
            if (row, at) not in page.formulas
        ]
        return key_of(cells)

    def _drafted(self) -> tuple[Draft, list[str]]:
        """From the sheet, unless the user has edited the copy."""
        written, path, book = Written.read(self.traces), self.sheet, self.book
        if not self.out.exists() or (digest_of(self.out) == written.copy and not written.has_edits):
            written = Written()
        elif written.sheet in ("", self._cells_digest):
            path, book = self.out, open_book(self.out)
        else:
            raise ParlError(
                f"both {self.sheet} and {self.out} have been edited, and a merge could lose work; "
                f"make the first one's changes in {self.out} too, and fill that with another --out"
            )
        marked = {(mark.row, name) for mark in written.marks for name in mark.headings}
        choice = self.choice._replace(names=self.choice.names or written.names)
        tables, notices = chosen_tables(book, path, choice, self.evidence, marked)
        if not tables and path == self.sheet:
            raise ParlError("; ".join([f"{path} has no blank cell to fill in", *notices]))
        draft = Draft(path, book, tables, written, self.evidence)
        return draft, [*notices, *draft.notices(), *self._dropped(draft)]

    def _dropped(self, draft: Draft) -> list[str]:
        book = draft.book
        if not isinstance(book, Workbook) or keeps_format(book, self.out.suffix.lower()):
            return []
        if any(table.page is not draft.page for table in draft.tables):
            raise ParlError(f"{self.out} can hold only one sheet; end --out in .xlsx")
        return [
            f"{self.out} has only the values of the sheet {draft.page.title!r}; "
            "a copy in .xlsx keeps its formats, its formulas and any other sheets"
        ]
