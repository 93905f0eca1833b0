"""Labelled tables, and the labels that a model learns from them."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl.errors import ParlError
from parl.files.record import Record
from parl.files.records import given_records, read_records
from parl.files.sampled import MAX_COLUMNS, sample_columns, sample_table
from parl.files.text import as_text

TASKS = ("type", "relation")
MAX_LABELLED_COLUMNS = 100_000
Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
_NEEDED = [("columns", "file")]
_LABEL_FIELDS = {"type": "types", "relation": "relations"}


@dataclass(frozen=True)
class Table:
    columns: list[list[str]]  # a sample of each one's cells
    labels: dict[str, list[str]]  # by task, with empty text for a column that has none
    domain: str = ""


def read_tables(source: Source, cells: int, tasks: Sequence[str] = ()) -> list[Table]:
    """`tasks` are a model's, and say what a plain list of `labels` means."""
    if isinstance(source, str | os.PathLike):
        name, folder = str(source), Path(source).parent
        records = read_records(Path(source), _NEEDED)
    else:
        name, folder = "tables", Path()
        records = given_records(source, name)
    plain = [_labels(record, "labels") for record in records]
    # The first column has no relation to itself, so labels that leave it out are relations.
    plain_task = tasks[0] if len(tasks) == 1 else TASKS[not any(x and x[0] for x in plain)]
    tables, count = [], 0
    for record, unnamed in zip(records, plain, strict=True):
        if table := _table(record, {plain_task: unnamed}, folder, cells):
            tables.append(table)
            if (count := count + len(table.columns)) > MAX_LABELLED_COLUMNS:
                raise ParlError(f"{name} has over {MAX_LABELLED_COLUMNS:,} columns, the limit")
    if not any(any(labels) for table in tables for labels in table.labels.values()):
        raise ParlError(f"{name} has no labelled column; give `types`, `relations` or `labels`")
    return tables


def _table(record: Record, plain: dict[str, list[str]], folder: Path, cells: int) -> Table | None:
    named = {task: _labels(record, field) for task, field in _LABEL_FIELDS.items()}
    if any(plain.values()) and any(named.values()):
        raise record.error("give `labels`, or `types` and `relations`, but not both")
    labels = {task: given for task, given in [*named.items(), *plain.items()] if given}
    if file := record.text("file"):
        if not isinstance(header := record.get("header"), bool | None):
            raise record.error("header must be true or false")
        columns = sample_table(folder / file, cells, header).columns
    elif not record.has("columns"):
        raise record.missing("columns")
    elif (listed := record.get("columns")) is None:
        logging.getLogger("parl").warning("%s: a table without columns is left out", record.place)
        return None
    elif not isinstance(listed, list) or not all(isinstance(c, list) for c in listed):
        raise record.error("columns must be a list that holds a list of cells for each column")
    elif len(listed) > MAX_COLUMNS:
        raise record.error(f"a table may have at most {MAX_COLUMNS:,} columns")
    else:
        columns = sample_columns([list(map(as_text, column)) for column in listed], cells)
    for task, given in labels.items():
        if len(given) != len(columns):
            raise record.error(
                f"{len(given)} labels for {len(columns)} columns; write null for a column "
                f"without a {task}"
            )
    return Table(columns, labels, record.text("domain"))


def _labels(record: Record, field: str) -> list[str]:
    given = record.get(field) or []
    if not isinstance(given, list) or any(isinstance(label, list | dict) for label in given):
        raise record.error(f"{field} must be a list with one label, or null, for each column")
    return list(map(as_text, given))
