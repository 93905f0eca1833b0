"""The orchestrator's tools for tables: `fill_table`, which carries out a plan, and `decline`."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from parl.cells import Cell, FilledTable
from parl.corpus.passages import passages_of
from parl.episode import Call, Transcript
from parl.swarm.settings import DECLINE, FILL_TABLE
from parl.swarm.tools import Tool, ToolContext, ToolError
from parl.tables.collection import Collection, Match
from parl.tables.computing import computed, is_yes_or_no, joined, meets, written
from parl.tables.filling import Column, Reader
from parl.tables.grammar import turn_grammar
from parl.tables.grounding import row_noun, whole_headings, whole_run, without_row
from parl.tables.names import singular, spelled_out, without_asides
from parl.tables.plain import job_of
from parl.tables.plan import Job, Plan
from parl.tables.remembering import Findings, Remembering
from parl.tables.values import is_placeholder, items_of

# In a question's context: a sheet's `rows` and `heading`, and the key that the rows were
# `listed_as`, if they are of `every_name`. The plan then only says how to read them.
SHEET = "parl.sheet"
# The same for documents that are no evidence, such as that sheet and its filled copy.
LEFT_OUT = "parl.left_out"
# And for the cells that the user has checked, which are not read again. Each has its row's
# identity for a name.
CHECKED = "parl.checked"
WHAT_IT_DOES = (
    "This request is not one that I can plan. I make tables from the documents: name the facts "
    "that you want, and the rows or every document. I can also filter, sort and count the rows, "
    'or say yes or no. For example: "City and lead time of every supplier."'
)
_EARLIER_ANSWER = re.compile(r'(?m)^assistant: (".*")$')  # as the server quotes one
_QUANTITY_AFTER = re.compile(r"\s+[\d$€£][\d.,]*(?:\s[a-z]{1,6}|\s?%)$")


def decline() -> None:
    """Say that no table answers the request."""


class Decline(Tool):
    delegates = True

    def __init__(self) -> None:
        super().__init__(decline)

    async def answer(
        self, call: Call, tool_context: ToolContext, environment: object = None
    ) -> str:
        call.answer = WHAT_IT_DOES
        return "declined"


class FillTable(Tool):
    """Each cell is a sub-agent's work, so it has the episode's time and not one tool's."""

    delegates = True

    def __init__(
        self,
        collection: Collection,
        readers: Sequence[Reader],
        most_cells: int,
        adapted: Sequence[str] = (),
    ) -> None:
        self.name, self.schema, self._arguments = FILL_TABLE, _schema(), Plan
        self.description = "Answer with a table that workers read from the documents."
        if about := [
            f"{reader.name} ({reader.description})" for reader in readers if reader.description
        ]:
            self.description += f" A column may name its worker: {'; '.join(about)}."
        self.collection, self._readers, self._most_cells = collection, readers, most_cells
        self._adapted = [name.casefold() for name in adapted]

    def turn_grammar(self, question: str, offered: Sequence[str]) -> str | None:
        return turn_grammar(question) if set(offered) == {FILL_TABLE, DECLINE} else None

    def plan_of(self, arguments: dict[str, Any], request: str) -> Plan:
        """With its names spelled out, and one job for each heading."""
        try:
            plan = Plan.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise ToolError(f"argument {place!r}: {first['msg']}") from None
        rows, documents = plan.rows, self.collection
        first_row = rows[0] if isinstance(rows, list) and rows else ""
        copied = [without_row(job.name, first_row) for job in plan.columns]
        columns = [
            job.model_copy(update={"name": name})
            for job, own in zip(plan.columns, copied, strict=True)
            for name in whole_headings(own, copied, request, documents.has_label)
        ]
        if isinstance(rows, list):
            headings = {job.name for job in columns}

            def is_name(name: str) -> bool:
                return documents.knows(name) and name not in headings

            runs = [whole_run(row, request, is_name) for row in rows]
            rows = spelled_out(runs, request, documents.knows)
        jobs: dict[str, Job] = {}
        for job in columns:
            same = jobs.setdefault(job.name.casefold(), job)
            both = {"where": joined(same.where, job.where), "sort": same.sort or job.sort}
            jobs[job.name.casefold()] = same.model_copy(update=both)
            if job.worker not in ("", *(names := [reader.name for reader in self._readers])):
                raise ToolError(f"the worker must be one of: {', '.join(names)}")
        key = "name" if plan.key.casefold() in jobs else singular(plan.key)
        if key == "name" and isinstance(rows, list):
            key = row_noun(request, [*jobs, *rows])
        is_one = plan.limit == 1 or (isinstance(rows, list) and len(rows) == 1)
        answer = "table" if plan.answer == "value" and not is_one else plan.answer
        own = {"key": key, "rows": rows, "columns": [*jobs.values()], "answer": answer}
        return plan.model_copy(update=own)

    async def answer(
        self, call: Call, tool_context: ToolContext, environment: object = None
    ) -> str:
        top, begun = tool_context.orchestrator, time.monotonic()
        assert top
        plan, offset = self.plan_of(call.arguments, top.prompt), top.turns[-1].ended - begun
        room = self._most_cells - len(top.descendants)
        if sheet := tool_context.hidden.get(SHEET):  # whose other rows are asked again later
            if not self._is_trusted(job_of(sheet["heading"])):
                plan = plan.model_copy(update={"columns": []})
            plan = _for_sheet(plan, sheet["rows"][:room], sheet["heading"])
        plan = plan.model_copy(update={"columns": list(map(self._as_trusted, plan.columns))})
        work = _Work(self, plan, call, top, lambda: time.monotonic() + offset, tool_context.hidden)
        names = self._rows(plan, top)
        notes: list[str] = []
        if plan.via:
            lists = await work.column(Job(name=plan.via, type="list"), names)
            notes = [
                f"{cell.row} ({cell.column}): {cell.reason}." for cell in lists if cell.why_empty
            ]
            items = (item for cell in lists if not cell.why_empty for item in items_of(cell.value))
            names = list(
                dict.fromkeys(self._name_in(item) for item in items if not is_placeholder(item))
            )
        if (cells := len(names) * len(plan.columns)) > room:
            raise ToolError(
                f"{cells:,} cells are more than is left of budget.cells, {self._most_cells:,}"
            )
        call.table = work.blank_table(plan, names, notes)
        try:
            call.table = computed(await work.fill(plan, call.table), plan)
        except BaseException:  # A count or an order over half the cells would be wrong.
            if plan.limit or any(job.where or job.sort for job in plan.columns):
                notes.append("The reading was stopped, so no filter or order was applied.")
            call.answer = written(call.table, plan.model_copy(update={"answer": "table"}))
            raise
        text = written(call.table, plan)
        call.answer = None if plan.answer == "later" else text
        return text

    def _is_trusted(self, job: Job) -> bool:
        """A small model that has learned to ask for one date asks the same for other dates."""
        return not self._adapted or job.name.casefold() in self._adapted

    def _as_trusted(self, job: Job) -> Job:
        if self._is_trusted(job) or job.type == "yes/no":  # whose question says what is meant
            return job
        return job.model_copy(update={"question": "", "query": ""})

    def _rows(self, plan: Plan, top: Transcript) -> list[str]:
        if isinstance(plan.rows, list):
            return plan.rows
        if plan.rows == "all":
            return self.collection.every_name(plan.key)
        for call in reversed(top.calls):
            if call.table and call.result is not None:  # and is not still being filled
                return call.table.names
        for quoted in reversed(_EARLIER_ANSWER.findall(top.prompt)):
            with suppress(ValueError):
                rows = {
                    passage.line: passage.cells for passage in passages_of(json.loads(quoted), 1000)
                }
                if names := [cells[0][1] for cells in rows.values() if cells]:
                    return list(dict.fromkeys(names))
        raise ToolError("there is no earlier table; name the rows, or ask for every document")

    def _name_in(self, item: str) -> str:
        """A listed name may have a figure after it, as in "Peru 168 km"."""
        return (
            item if self.collection.knows(item) else _QUANTITY_AFTER.sub("", without_asides(item))
        )

    def remembering(self, findings: Findings) -> "FillTable":
        readers = [
            replace(reader, worker=Remembering(reader.name, reader.worker, findings))
            for reader in self._readers
        ]
        return FillTable(self.collection, readers, self._most_cells, self._adapted)

    def readers_of(self, job: Job) -> list[Reader]:
        return [reader for reader in self._readers if job.worker in ("", reader.name)]


class _Work:
    """One call's reading, which it records in the call as it goes."""

    def __init__(
        self,
        tool: FillTable,
        plan: Plan,
        call: Call,
        top: Transcript,
        clock: Callable[[], float],
        context: Mapping[str, Any],
    ) -> None:
        self._is_listed = isinstance(plan.rows, str) and not plan.via
        if (key := context.get(SHEET) and context[SHEET].get("listed_as")) is not None:
            self._is_listed = bool(tool.collection.every_name(key))
        self._tool, self._call, self._clock = tool, call, clock
        self._request = top.prompt.casefold()
        self._left_out = context.get(LEFT_OUT, ())
        self._checked = {(c.row, c.column.casefold()): c for c in context.get(CHECKED, ())}
        self._key = plan.key
        self._matches: dict[str, Match] = {}

    def blank_table(self, plan: Plan, names: list[str], notes: list[str]) -> FilledTable:
        if not (plan.columns or plan.via) and isinstance(plan.rows, list):
            absent = [name for name in names if not self._match(name).row]
            notes += [f"No one document fits: {'; '.join(absent)}."] if absent else []
            names = [name for name in names if name not in absent]
        rows = [[Cell.unfinished(name, job.name) for job in plan.columns] for name in names]
        return FilledTable(plan.key, [job.name for job in plan.columns], names, rows, notes)

    async def fill(self, plan: Plan, table: FilledTable) -> FilledTable:
        """In place, so that the table can be watched, and keeps its cells if the work is stopped.
        Filters come first, so that nothing more is read of the rows that they drop."""
        rows, kept = dict(zip(table.names, table.rows, strict=True)), table.names

        def put(cell: Cell) -> None:
            rows[cell.row][table.columns.index(cell.column)] = cell

        for job in sorted(plan.columns, key=lambda job: not job.where):
            column = await self.column(job, kept, put)
            if not is_yes_or_no(table, plan):
                kept = [cell.row for cell in column if meets(cell, job)]
        return table

    async def column(
        self, job: Job, names: Sequence[str], on_cell: Callable[[Cell], None] = lambda cell: None
    ) -> list[Cell]:
        cells: dict[str, Cell] = {}

        def finish(cell: Cell) -> None:
            cells[cell.row] = cell
            on_cell(cell)

        identities = self._tool.collection.identities(self._key, names) if self._checked else ()
        for name, identity in zip(names, identities, strict=False):
            if checked := self._checked.get((identity, job.name.casefold())):
                finish(replace(checked, row=name, column=job.name, type=job.type))
        tool, is_stated = self._tool, bool(re.search(rf"\b{job.type}s?\b(?! of\b)", self._request))
        column = Column(job, tool.collection, tool.readers_of(job), is_stated, self._clock, finish)
        readings = [column.start(name, self._match(name)) for name in names if name not in cells]
        asked = {"column": job.name}
        parts = [
            Call(FILL_TABLE, asked, subagent=reading.transcript, item=reading.name)
            for reading in readings
        ]
        self._call.each += parts
        try:
            await column.read(readings)
        finally:
            for part, reading in zip(parts, readings, strict=True):
                part.result = reading.transcript.answer
        return [cells[name] for name in names]

    def _match(self, name: str) -> Match:
        if name not in self._matches:
            self._matches[name] = self._tool.collection.match(name, self._is_listed, self._left_out)
        return self._matches[name]


def _for_sheet(plan: Plan, rows: list[str], heading: str) -> Plan:
    """What the heading itself says outweighs the plan. So does the type that it suggests, unless
    the plan has a question of its own."""
    own, how = job_of(heading), {"type", "question", "query", "worker"}
    planned = plan.columns[0].model_dump(include=how) if plan.columns else {}
    stated = own.model_dump(exclude_defaults=True)
    if own.name != heading:
        stated["type"] = own.type
    elif planned.get("question") and not own.question:
        stated.pop("type", None)
    return Plan(key=plan.key, rows=rows, columns=[Job.model_validate(planned | stated)])


def _schema() -> dict[str, Any]:
    """Without references, which some providers refuse, and titles, which only repeat the names."""
    schema = Plan.model_json_schema()
    schema["properties"]["columns"]["items"] = job = schema.pop("$defs")["Job"]
    comparisons = job["properties"]["where"].pop("propertyNames")["enum"]
    del job["properties"]["where"]["additionalProperties"]
    job["properties"]["where"]["properties"] = {how: {"type": "string"} for how in comparisons}
    for part in (schema, job, *schema["properties"].values(), *job["properties"].values()):
        part.pop("title", None)
    return schema
