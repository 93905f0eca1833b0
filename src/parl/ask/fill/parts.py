"""A sheet's blank cells as questions, and the cells that an answer gives for them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from parl.ask.answering import Answer
from parl.ask.batch import is_declined, is_whole, why_unfinished
from parl.cells import NOT_FOUND, Cell, Support, WhyEmpty
from parl.episode import Call, StopReason
from parl.swarm.references import MISSING, rows
from parl.swarm.settings import FILL_TABLE
from parl.tables.labels import GENERIC, label_stems
from parl.tables.plain import job_of
from parl.tables.plan import Plan
from parl.tables.tool import SHEET
from parl.tasks.scoring.cells import canonical
from parl.tasks.scoring.markdown import cells_of, heading_key

# What `parl make-tasks` teaches a model to do in one question.
_MOST_ROWS, _MOST_COLUMNS = 20, 2
_ROWS_FOR_WORKERS = 32  # `kill -9` loses at most so many cells of each question

Asked = tuple[str, str]  # a row's name and a heading


@dataclass(frozen=True)
class Part:
    """The rows and columns of one question. With `for_workers`, the rows go straight to the
    workers, so that no model has to copy them, and there is one column."""

    noun: str
    keys: list[str]
    columns: list[str]
    for_workers: bool
    is_listed: bool = False  # whether the rows may have the names that `every_name` gives them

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
        sheet = {"rows": self.keys, "heading": self.columns[0]}
        listing = {"listed_as": self.noun} if self.is_listed else {}
        return {SHEET: sheet | listing} if self.for_workers else {}

    @property
    def plain_plan(self) -> Plan:
        return Plan(rows="all", columns=[job_of(self.columns[0])])

    def cells(self, answer: Answer) -> dict[Asked, Cell]:
        """Every one that was asked. Those that the answer did not get to are unfinished."""
        found, stopped = self._found(answer), self._stopped_rows(answer)
        cause = why_unfinished(answer) or "the answer left it out"
        if self.for_workers and answer.stop_reason == StopReason.ANSWERED:
            cause = "budget.cells" if answer.table else "the orchestrator made no plan for it"
        cells = {}
        for asked in ((key, column) for key in self.keys for column in self.columns):
            cell = found.get(asked)
            if cell and cell.support is Support.EMPTY and not cell.why_empty:
                is_empty = cell.value != MISSING and asked[0] not in stopped
                empty = replace(cell, value=NOT_FOUND, why_empty=WhyEmpty.NOTHING_FOUND)
                cell = empty if is_empty else None
            if not cell or (cell.why_empty is WhyEmpty.UNFINISHED and not cell.note):
                cell = Cell.unfinished(*asked, cause)
            cells[asked] = replace(cell, row=asked[0], column=asked[1])
        return cells

    def _found(self, answer: Answer) -> dict[Asked, Cell]:
        top, is_answered = answer.transcript, answer.stop_reason == StopReason.ANSWERED
        if self.for_workers:
            return {(cell.row, self.columns[0]): cell for cell in answer.cells}
        found: dict[Asked, Cell] = {}
        if not is_whole(answer):
            for table in (call.table for call in top.calls if call.table):
                found |= self._placed(table.cells, table.columns)
            found |= self._replies(answer)
        if not is_answered:  # its last line may be cut short
            answer = _saying(answer, (top.answer or "").rpartition("\n")[0])
        written = self._placed(answer.cells, answer.table.columns[1:] if answer.table else [])
        if len(self.keys) == 1 >= len(answer.cells) and is_answered and not is_declined(answer):
            prose = Cell("", "", " ".join(answer.text.split()), Support.UNSUPPORTED)
            for cell in answer.cells or [prose] * bool(prose.value):
                written = {(self.keys[0], self.columns[0]): cell}
        return found | {
            asked: cell
            for asked, cell in written.items()
            if cell.support is not Support.EMPTY or asked not in found
        }

    def _placed(self, cells: Iterable[Cell], written: list[str]) -> dict[Asked, Cell]:
        """A column is never told by its place among others."""
        columns = _paired([name for name in written if name], self.columns)
        found: dict[Asked, Cell] = {}
        for cell in cells:
            if (key := self._key_of(cell.row)) and cell.column in columns:
                found.setdefault((key, columns[cell.column]), cell)
        return found

    def _key_of(self, row: str) -> str | None:
        if row in self.keys:
            return row
        like = [key for key in self.keys if canonical(key) == canonical(row)]
        return like[0] if len(like) == 1 else None

    def _replies(self, answer: Answer) -> dict[Asked, Cell]:
        """Of sub-agents, whose values are in the order in which their tasks name the columns."""
        lines: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for key, part, task in self._assignments(answer):
            line = rows([replace(part, item=key, item_is_row=False)])
            columns = _named_in(task.replace(key, " "), self.columns)
            if not part.failed and len(cells_of(line)) == 1 + len(columns):
                lines[tuple(columns)].append(line)
        found: dict[Asked, Cell] = {}
        for named, own in lines.items():
            header = " | ".join(name.replace("|", "\\|") for name in ("row", *named))
            found |= self._placed(_saying(answer, "\n".join([header, *own])).cells, [*named])
        return found

    def _stopped_rows(self, answer: Answer) -> set[str]:
        """Those whose last sub-agent for some task gave no reply, whatever was written for them."""
        failed = {
            (key, *_named_in(task, self.columns)): part.failed
            for key, part, task in self._assignments(answer)
        }
        return {key for (key, *_), has_failed in failed.items() if has_failed}

    def _assignments(self, answer: Answer) -> Iterator[tuple[str, Call, str]]:
        """Those that are about one row: its name, the call and the task."""
        for part in answer.transcript.parts:
            if part.is_delegation and part.name != FILL_TABLE and (part.subagent or part.item):
                task = part.subagent.prompt if part.subagent else ""
                own = self._key_of(part.item or "")
                keys = [own] if own else _named_in(task, self.keys) or self.keys
                if len(keys) == 1:
                    yield keys[0], part, task


def parts_of(noun: str, wanted: Iterable[Asked], for_workers: bool) -> list[Part]:
    by_row: dict[str, dict[str, None]] = defaultdict(dict)
    for key, column in wanted:
        by_row[key][column] = None
    width = 1 if for_workers else _MOST_COLUMNS
    by_columns: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for key, blank in by_row.items():
        for start in range(0, len(blank), width):
            by_columns[tuple(blank)[start : start + width]].append(key)
    parts: list[tuple[int, list[str], list[str]]] = []
    for columns, keys in by_columns.items():
        count = -(-len(keys) // _MOST_ROWS)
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


def _saying(answer: Answer, text: str) -> Answer:
    """With the sources that the text has in what its agents read."""
    return Answer.of(replace(answer.transcript, answer=text))


def _named_in(text: str, names: list[str]) -> list[str]:
    """In the text's order. A name within a longer one does not count."""
    own = {name.casefold(): name for name in sorted(names, key=len, reverse=True)}
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, own))})(?!\w)"
    return list(dict.fromkeys(own[name] for name in re.findall(pattern, text.casefold())))


def _paired(written: list[str], asked: list[str]) -> dict[str, str]:
    """The asked heading for each written one: the same, or one with the same words, or the only
    one that is left."""
    pairs: dict[str, str] = {}
    for key in (heading_key, lambda name: set(label_stems(name)) - GENERIC):
        for name in (name for name in written if name not in pairs):
            same = [
                heading
                for heading in asked
                if key(heading) == key(name) and heading not in pairs.values()
            ]
            pairs |= {name: same[0]} if len(same) == 1 else {}
    left = (
        [name for name in written if name not in pairs],
        [heading for heading in asked if heading not in pairs.values()],
    )
    return pairs | ({left[0][0]: left[1][0]} if len(left[0]) == len(left[1]) == 1 else {})
