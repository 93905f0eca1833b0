"""What a fill keeps among its traces: the answers, and what it wrote into the copy."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from parl.ask.fill.evidence import Basis, Evidence
from parl.ask.fill.parts import Asked
from parl.cells import Cell, WhyEmpty
from parl.errors import ParlError
from parl.files import atomic

_ANSWER = TypeAdapter(tuple[Cell, Basis])


class Answers:
    """A line for each finished cell, added as its question ends."""

    def __init__(self, traces: Path, evidence: Evidence) -> None:
        self._path, self._evidence = traces / "cells.log", evidence
        self._cells: dict[Asked, tuple[Cell, Basis]] = {}
        for line in self._path.read_bytes().split(b"\n") if self._path.exists() else ():
            with suppress(ValueError):  # it was cut short, and is asked again
                cell, basis = _ANSWER.validate_json(line)
                self._cells[cell.row, cell.column] = cell, basis

    def get(self, asked: Asked) -> tuple[Cell, Basis]:
        """Unfinished, unless it was read from the documents as they are now."""
        kept = self._cells.get(asked)
        if kept and self._evidence.holds(asked[0], kept[1]):
            return kept
        return Cell.unfinished(*asked), Basis("", "")

    def add(self, cells: Iterable[Cell]) -> None:
        new = [(cell, self._evidence.basis_of(cell)) for cell in cells]
        self._cells |= {(cell.row, cell.column): (cell, basis) for cell, basis in new}
        finished = (pair for pair in new if pair[0].why_empty is not WhyEmpty.UNFINISHED)
        with atomic.writing(self._path), self._path.open("ab") as file:
            file.writelines(b"\n" + _ANSWER.dump_json(pair) for pair in finished)


@dataclass(frozen=True)
class Mark:
    """A cell that was written. It is told by its names, since rows may be sorted or added."""

    sheet: str = field(compare=False)
    row: str
    headings: tuple[str, str]
    turn: int  # how many cells before it have the same names
    value: str
    note: str
    citation: str
    basis: Basis = field(compare=False)
    stored: str = field(compare=False)  # the value as the cell reads, say as a number
    fill: str = field(compare=False)  # the cell's own, if it was coloured

    def stands_in(self, text: str) -> bool:
        """A spreadsheet program that saves a CSV file writes 4.50 as 4.5, and 007 as 7."""
        forms = text.split(), text.removeprefix("'").split()
        return self.stored.split() in forms or _as_saved(self.stored) == text


@dataclass
class Written:
    """The copy as it was left."""

    sheet: str = ""  # the digest of the cells that it was made from
    copy: str = ""  # that of its bytes
    has_edits: bool = False  # and so cannot be made anew from the sheet
    marks: list[Mark] = field(default_factory=list)
    names: str | None = None  # the column that named the rows, if it was not the first
    source_columns: list[str] = field(default_factory=list)
    # Formulas and hidden cells, which look like blanks in a copy of another format.
    closed: list[tuple[str, str, int]] = field(default_factory=list)

    @classmethod
    def read(cls, traces: Path) -> Self:
        path = traces / "written.json"
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes()) if path.exists() else cls()
        except ValueError:
            raise ParlError(f"{path} is damaged; remove it and add --resume") from None

    def write(self, traces: Path) -> None:
        atomic.write_text(traces / "written.json", TypeAdapter(Written).dump_json(self).decode())


def _as_saved(text: str) -> str:
    return f"{Decimal(text).normalize():f}" if re.fullmatch(r"-?\d+(\.\d+)?", text) else text
