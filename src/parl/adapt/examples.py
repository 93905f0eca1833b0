"""The filled rows of a user's sheet."""

import logging
from dataclasses import dataclass
from pathlib import Path
from random import Random

from parl.ask.fill.choosing import Choice, found_tables, is_blank, where
from parl.ask.fill.evidence import Evidence
from parl.cells import LEAST_EXAMPLES, NOT_CHECKED
from parl.errors import ParlError
from parl.files.sheets.opening import open_book
from parl.files.sheets.table import Table, check_names
from parl.tables.collection import Collection
from parl.tables.plan import MOST_COLUMNS
from parl.tables.values import is_placeholder

# More would take longer, and a wording is seldom chosen better.
_MOST_TRAINED, _MOST_HELD_OUT = 24, 48
_LEAST_VALUES = 3
_log = logging.getLogger("parl")


@dataclass(frozen=True)
class Examples:
    noun: str  # what a row is
    columns: dict[str, dict[str, str]]  # by heading and checked row; empty for no value
    trained: list[str]
    held_out: list[str]
    left_out: list[str]  # the sheet itself, if it lies among the documents


def read_examples(
    sheet: Path, choice: Choice, collection: Collection, corpus: Path, seed: int
) -> Examples:
    """A row counts if any of its cells is filled. Its blank cells then mean "not stated"."""
    evidence = Evidence(collection, corpus, [sheet], {})
    table = _table_of(sheet, choice, evidence)
    rows = _filled_rows(table, where(sheet, table.page))
    collection.listing(table.noun)  # the page's sheet names its rows so
    matches = {name: collection.match(name, True, evidence.left_out) for name in rows}
    for name, match in matches.items():
        if match.why_empty:
            _log.warning("%s: the row %r is left out: %s", sheet, name, match.why_empty.words)
    names = [name for name in rows if matches[name].row]
    if len(names) < LEAST_EXAMPLES:
        raise ParlError(
            f"{sheet} has {len(names)} filled rows that the documents have, and at least "
            f"{LEAST_EXAMPLES} are needed: a third is held out to measure the gain. "
            "Fill in 12 to 24"
        )
    Random(seed).shuffle(names)
    trained = names[: min(len(names) - len(names) // 3, _MOST_TRAINED)]
    held_out = names[len(trained) :][:_MOST_HELD_OUT]
    columns = {}
    for heading in dict.fromkeys(heading for name in rows for heading in rows[name]):
        cells = {name: rows[name][heading] for name in trained + held_out if heading in rows[name]}
        if sum(map(bool, cells.values())) < _LEAST_VALUES:
            _log.warning(
                "%s: %r has fewer than %d values, so it is left out", sheet, heading, _LEAST_VALUES
            )
        elif cells.keys().isdisjoint(trained) or cells.keys().isdisjoint(held_out):
            _log.warning("%s: %r has too few checked rows, so it is left out", sheet, heading)
        else:
            columns[heading] = cells
    if not 0 < len(columns) <= MOST_COLUMNS:
        raise ParlError(
            f"{sheet} has {len(columns)} columns with {_LEAST_VALUES} values or more, "
            f"and from 1 to {MOST_COLUMNS} are needed"
        )
    return Examples(table.noun, columns, trained, held_out, evidence.left_out)


def _table_of(sheet: Path, choice: Choice, evidence: Evidence) -> Table:
    tables = found_tables(open_book(sheet), sheet, choice, evidence)
    table, *others = [table for table in tables if table.is_known] or tables[:1]
    if others:
        raise ParlError(
            f"{sheet} has several tables of these documents; keep one, or add --sheet NAME"
        )
    check_names(table, where(sheet, table.page), bool(choice.names))
    table.check_headings(table.headings, where(sheet, table.page))
    return table


def _filled_rows(table: Table, place: str) -> dict[str, dict[str, str]]:
    by_line: dict[int, dict[str, str]] = {}
    for slot in table.slots(table.source_columns().values()):
        text = table.page.text(slot.place).strip()
        if slot.is_open and text.casefold() != NOT_CHECKED:
            by_line.setdefault(slot.place[0], {})[slot.heading.asked] = (
                "" if is_blank(text) or is_placeholder(text) else text
            )
    rows: dict[str, dict[str, str]] = {}
    for line, cells in by_line.items():
        if any(cells.values()) and rows.setdefault(table.names[line], cells) != cells:
            raise ParlError(f"{place}: {table.names[line]!r} has two rows with different values")
    return rows
