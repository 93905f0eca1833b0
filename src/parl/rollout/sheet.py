"""A spreadsheet's blank cells as questions, and the answers put back in their places."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from parl.cells import Cell
from parl.errors import ParlError
from parl.files.records import read_records
from parl.files.text import as_text
from parl.rollout.answering import Answer
from parl.rollout.results import Result
from parl.tables.labels import GENERIC, label_stems
from parl.tables.plain import job_of
from parl.tables.plan import Plan
from parl.tables.tool import SHEET
from parl.tasks.scoring.cells import canonical
from parl.tasks.scoring.markdown import WrittenTable, heading_key

# What `parl make-tasks` teaches a model to do in one question.
_MOST_ROWS, _MOST_COLUMNS = 20, 2
_ROWS_FOR_WORKERS = 32  # an interrupted fill loses at most so many cells of each question


@dataclass(frozen=True)
class Part:
    """The rows and columns of one question. With `for_workers`, the rows go straight to the
    workers, so that no model has to copy them, and there is one column."""

    noun: str
    keys: list[str]
    columns: list[str]
    for_workers: bool

    @property
    def question(self) -> str:
        fields = " and ".join(column.replace(" and ", " & ") for column in self.columns)
        if self.for_workers:
            return f"Give the {self.columns[0]} of each {self.noun.lower()}."
        if len(self.keys) == 1:
            return f"What is the {fields} of {self.keys[0]}?"
        names = ("; " if any("," in key for key in self.keys) else ", ").join(self.keys)
        return f"Make a table of the {fields} for each {self.noun.lower()}: {names}."

    @property
    def context(self) -> dict[str, Any]:
        return {SHEET: {"rows": self.keys, "heading": self.columns[0]}} if self.for_workers else {}

    @property
    def plain_plan(self) -> Plan:
        return Plan(rows="all", columns=[job_of(self.columns[0])])

    def cells(self, answer: Answer) -> dict[tuple[str, str], Cell]:
        """By key and column. A column is never told by its place among others."""
        if self.for_workers:
            return {(cell.row, self.columns[0]): cell for cell in answer.cells}
        if len(self.keys) == 1:
            return {(self.keys[0], self.columns[0]): answer.cells[0]} if answer.cells else {}
        written = [name for name in answer.table.columns[1:] if name] if answer.table else []
        columns = _paired(written, self.columns)
        spellings = defaultdict(list)
        for key in self.keys:
            spellings[canonical(key)].append(key)
        found = {}
        for cell in reversed(answer.cells):
            like = spellings[canonical(cell.row)]
            like = [cell.row] if cell.row in like else like
            if len(like) == 1 and cell.column in columns:
                found[like[0], columns[cell.column]] = cell
        return found


def _paired(written: list[str], asked: list[str]) -> dict[str, str]:
    """The asked heading for each written one: the same, or one with the same words, or the only
    one that is left."""
    pairs: dict[str, str] = {}
    for key in (heading_key, lambda name: set(label_stems(name)) - GENERIC):
        for name in (name for name in written if name not in pairs):
            same = [it for it in asked if key(it) == key(name) and it not in pairs.values()]
            pairs |= {name: same[0]} if len(same) == 1 else {}
    left = (
        [it for it in written if it not in pairs],
        [it for it in asked if it not in pairs.values()],
    )
    return pairs | ({left[0][0]: left[1][0]} if len(left[0]) == len(left[1]) == 1 else {})


@dataclass(frozen=True)
class Sheet:
    """A table whose first column names the rows, and whose blank cells are to be filled in."""

    table: WrittenTable

    @classmethod
    def read(cls, path: Path) -> Self:
        records = read_records(path, [])
        columns = list(dict.fromkeys(name for record in records for name in record.values))
        rows = [[_shown(record.values.get(name)) for name in columns] for record in records]
        for record in (it for it, row in zip(records, rows, strict=True) if not row[0]):
            raise record.error(f"the first column, {columns[0]!r}, must name the row")
        if all(map(all, rows)):
            raise ParlError(f"{path} has no blank cell to fill in")
        return cls(WrittenTable(columns, rows))

    def parts(self, for_workers: bool) -> list[Part]:
        noun, width = self.table.columns[0], 1 if for_workers else _MOST_COLUMNS
        by_columns: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        for key, *values in self.table.rows:
            pairs = zip(self.table.columns[1:], values, strict=True)
            blank = [column for column, value in pairs if not value]
            for start in range(0, len(blank), width):
                by_columns[tuple(blank[start : start + width])][_name(key)] = None
        parts: list[tuple[int, list[str], list[str]]] = []
        for columns, named in by_columns.items():
            keys, count = list(named), -(-len(named) // _MOST_ROWS)
            if for_workers:
                starts = range(0, len(keys), _ROWS_FOR_WORKERS)
                parts += [(at, keys[at : at + _ROWS_FOR_WORKERS], [*columns]) for at in starts]
            elif len(keys) == 1:  # one row is no table
                parts += [(0, keys, [column]) for column in columns]
            else:
                parts += [(0, keys[start::count], [*columns]) for start in range(count)]
        # Row by row, so that a row's documents are still at hand for its next column.
        parts.sort(key=lambda part: part[0])
        return [Part(noun, keys, columns, for_workers) for _, keys, columns in parts]

    def filled(self, parts: Sequence[Part], answers: Sequence[Answer]) -> Result:
        found: dict[tuple[str, str], Cell] = {}
        for part, answer in zip(parts, answers, strict=True):
            found |= part.cells(answer)
        rows, cells = [list(row) for row in self.table.rows], []
        for row in rows:
            for at, column in enumerate(self.table.columns):
                if not row[at] and (cell := found.get((_name(row[0]), column))):
                    row[at] = cell.value
                    cells.append(replace(cell, row=row[0], column=column))
        if blank := sum(row.count("") for row in rows):
            logging.getLogger("parl").warning("the answers left %d cells blank", blank)
        return Result(WrittenTable(self.table.columns, rows), cells)


def _name(key: str) -> str:
    return " ".join(key.split())


def _shown(value: Any) -> str:
    text = as_text(value)
    return str(getattr(text, "shown", text))
