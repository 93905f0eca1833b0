"""An answer as it grows, in events for the page.

One with a `table` begins the rows and columns anew, and `cells` are those finished since the last.
No event has a system prompt, an error's cause, or a tool's result but a cell's source.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from parl.ask.answering import Answer
from parl.ask.batch import is_declined, why_unfinished
from parl.cells import Cell, FilledTable, Support, WhyEmpty
from parl.episode import StopReason, Transcript
from parl.report.timelines import cut, timeline
from parl.serving.service import Asking
from parl.serving.streaming import news_of
from parl.swarm.settings import FILL_TABLE
from parl.swarm.unfinished import finished_rows
from parl.tables.collection import Collection
from parl.tables.plan import Plan
from parl.tasks.scoring.markdown import cells_of
from parl.tasks.support import answering_table
from parl.wire.guards import Refusal
from parl.wire.replies import event

View = dict[str, Any]
_REFRESH_SECONDS = 0.2


async def events(asking: Asking, documents: Collection | None) -> AsyncIterator[str]:
    progress = _Progress(documents)
    async for _ in news_of(asking, _REFRESH_SECONDS):
        yield event(progress.news(asking))
    try:
        answer = await asking.result()
    except Refusal as refusal:
        yield event(progress.news(asking))
        yield event(refusal.body)
    else:
        yield event(_agents(asking) | await asyncio.to_thread(_final, answer, documents))


class _Progress:
    def __init__(self, documents: Collection | None) -> None:
        self._documents = documents
        self._table: FilledTable | None = None
        self._sent: set[tuple[str, str]] = set()

    def news(self, asking: Asking) -> View:
        news, top = _agents(asking), asking.transcript
        if not top:
            return news
        if not (table := next((call.table for call in reversed(top.calls) if call.table), None)):
            return news | _whole(_replies(top))
        if table is not self._table:
            self._table, self._sent = table, set()
            news |= {"table": _outline(table, self._documents), "plan": _plan_in_words(top)}
        finished = (cell for cell in table.cells if cell.why_empty is not WhyEmpty.UNFINISHED)
        cells = [cell for cell in finished if (cell.row, cell.column) not in self._sent]
        self._sent.update((cell.row, cell.column) for cell in cells)
        return news | {"cells": list(map(_cell, cells))}


def _agents(asking: Asking) -> View:
    """A table's workers get no lanes, since its cells show what they did."""
    top, clock = asking.transcript, {"seconds": time.monotonic() - asking.started}
    has_lanes = top and not any(call.name == FILL_TABLE for call in top.calls)
    return clock | {"lanes": timeline(top, with_conversations=False) if top and has_lanes else None}


def _final(answer: Answer, documents: Collection | None) -> View:
    top, text = answer.transcript, answer.text
    final = {
        "stop": answer.stop_reason,
        "limit": why_unfinished(answer),
        "missing": answer.missing,
        "plan": _plan_in_words(top),
    }
    if planned := answering_table(top):
        said = [line for line in text.splitlines() if line and line[0] != "|"]
        return final | _whole(planned, documents) | {"said": said}
    if answer.stop_reason != StopReason.ANSWERED and text == answer.finished:
        columns = _replies(top).columns
        header = " | ".join(["item", *columns])
        answer = Answer.of(replace(top, answer=f"{header}\n{text}" if columns else ""))
    table, said = FilledTable("", [], [], []), list[str]()
    if answer.table:
        (key, *columns), cells = answer.table.columns, iter(answer.cells)
        rows = [[next(cells) for _ in columns] for _ in answer.table.rows]
        table = _named(key, columns, [row[0] for row in answer.table.rows], rows)
    elif answer.cells and not is_declined(answer):
        table = _named("question", ["answer"], [top.prompt], [list(answer.cells)])
    else:
        said = [text] * bool(text)
    return final | _whole(table, checks_support=answer.has_corpus) | {"said": said}


def _replies(top: Transcript) -> FilledTable:
    """The rows that sub-agents have finished, which have no headings or sources yet."""
    lines = [cells_of(cut(line)) for line in finished_rows(top).splitlines() if line.strip()]
    width = max(map(len, lines), default=1) - 1
    values = [(line[1:] + [""] * width)[:width] for line in lines]
    blank = Cell.unfinished("", "")
    rows = [
        [Cell("", "", text, Support.EMPTY) if text else blank for text in own] for own in values
    ]
    return _named("item", ["reply"] * width, [line[0] for line in lines], rows)


def _named(key: str, columns: list[str], names: list[str], rows: list[list[Cell]]) -> FilledTable:
    """The page tells cells by their row and column, which a model may repeat or leave blank."""
    columns, names = list(_told_apart(columns)), list(_told_apart(names))
    rows = [
        [replace(cell, row=name, column=column) for cell, column in zip(row, columns, strict=True)]
        for name, row in zip(names, rows, strict=True)
    ]
    return FilledTable(key, columns, names, rows)


def _told_apart(names: Iterable[str]) -> Iterator[str]:
    seen = Counter[str]()
    for name in (name or "(blank)" for name in names):
        own = name
        while seen[own.casefold()]:
            seen[name.casefold()] += 1
            own = f"{name} ({seen[name.casefold()]})"
        seen[own.casefold()] += 1
        yield own


def _whole(
    table: FilledTable, documents: Collection | None = None, checks_support: bool = False
) -> View:
    outline = _outline(table, documents) | {"checksSupport": checks_support}
    return {"table": outline, "cells": list(map(_cell, table.cells))}


def _outline(table: FilledTable, documents: Collection | None) -> View:
    """`documents` are given for a table that was planned over them."""
    return {
        "key": table.key,
        "columns": table.columns,
        "names": table.names,
        "ids": documents.identities(table.key, table.names) if documents else table.names,
        "isPlanned": bool(documents),
    }


def _cell(cell: Cell) -> View:
    source = cell.source and vars(cell.source) | {"place": cell.source.place}
    return vars(cell) | {"source": source, "reason": cell.reason}


def _plan_in_words(top: Transcript) -> str:
    """What the table itself does not show, so that a misunderstanding can be seen."""
    steps = []
    for call in [call for call in top.calls if call.table][-1:]:
        with suppress(ValueError):
            plan = Plan.model_validate(call.arguments)
            steps += [f"take the rows from {plan.via}"] * bool(plan.via)
            steps += [
                f"keep the rows where {job.name} {how if how[:2] == 'is' else 'is ' + how} {bound}"
                for job in plan.columns
                for how, bound in job.where.items()
            ]
            steps += [f"sort by {job.name}, {job.sort}" for job in plan.columns if job.sort]
            steps += [f"keep the first {plan.limit}"] * bool(plan.limit)
            steps += ["count the rows"] * (plan.answer == "count")
    return "; ".join(steps)
