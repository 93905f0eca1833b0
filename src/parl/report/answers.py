"""What the report gets of an answer: a table whose cells lead to an agent and a passage."""

from collections.abc import Iterable
from typing import Any

from parl.cells import Cell
from parl.episode import Episode, Source, Transcript
from parl.report.causes import Diagnosis
from parl.report.timelines import cut
from parl.report.workings import Workings
from parl.tasks.scoring.markdown import written_table
from parl.tasks.support import answering_table, cells_of

View = dict[str, Any]
_TYPED = "type", "normalised", "unit", "span", "confidence", "reason", "worker"


def checked_answer(episode: Episode, diagnosis: Diagnosis) -> View | None:
    """Against the gold, if the trace has it."""
    top = episode.orchestrator
    if not episode.checks:
        return _written_answer(top)
    lanes, views = _lane_numbers(top), []
    for check in episode.checks:
        cell = diagnosis.cell_of(check)
        view = _sourced(check.given, cell, diagnosis.workings, lanes, check.row)
        view |= {"gold": check.gold and cut(check.gold), "right": check.is_right}
        if finding := diagnosis.findings.get(check):
            view |= {"cause": finding.cause, "lane": lanes[id(finding.agent)]}
            view |= {"goldSource": _source(finding.source), "detail": cut(finding.detail)}
        views.append((check.row, check.column, view))
    table = written_table(top.answer or "") if episode.checks[0].column else None
    return _table(table.columns[0] if table else "", views)


def _written_answer(top: Transcript) -> View | None:
    """As it stands, with each value's source."""
    workings, lanes = Workings(top), _lane_numbers(top)
    views = [
        (cell.row, cell.column, _sourced(cell.value, cell, workings, lanes))
        for cell in cells_of(top)
    ]
    if filled := answering_table(top):
        # A count, a yes or no, and the notes on empty rows are no cells.
        said = [line for line in (top.answer or "").splitlines() if line and line[0] != "|"]
        view = _table(filled.key, views)
        return view and view | {"said": list(map(cut, said))}
    table = written_table(top.answer or "")
    return _table(table.columns[0] if table else "", views)


def _sourced(
    value: str | None, cell: Cell | None, workings: Workings, lanes: dict[int, int], row: str = ""
) -> View:
    source = cell.source if cell else None
    worker = cell and workings.worker_of(cell.row, cell.column)
    view = {
        "value": value and cut(value),
        "support": cell and cell.support,
        "source": _source(source),
        "lane": lanes[id(worker or workings.reader_of(cell.row if cell else row, source))],
    }
    return view | ({name: getattr(cell, name) for name in _TYPED} if worker else {})


def _source(source: Source | None) -> View | None:
    if source is None:
        return None
    return {"place": cut(source.place), "heading": source.heading, "passage": cut(source.passage)}


def _table(key: str, cells: Iterable[tuple[str, str, View]]) -> View | None:
    """The cells come row by row. Two rows may have the same name."""
    columns: dict[str, None] = {}
    rows: list[View] = []
    own: set[str] = set()
    for row, column, view in cells:
        if not rows or rows[-1]["key"] != cut(row) or (column and column in own):
            rows.append({"key": cut(row), "cells": []})
            own = set()
        own.add(column)
        columns[column] = None
        rows[-1]["cells"].append(view)
    return {"columns": [key, *columns], "rows": rows} if rows else None


def _lane_numbers(top: Transcript) -> dict[int, int]:
    return {id(agent): number for number, agent in enumerate(top.walk())}
