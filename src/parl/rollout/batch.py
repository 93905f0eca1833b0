"""Many questions at once, resumably: a file of them, or the blank cells of a spreadsheet."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from parl.episode import Episode
from parl.errors import ParlError
from parl.files import atomic
from parl.files.records import read_records
from parl.files.text import as_text, read_text
from parl.rollout.answering import Answer, Answerer
from parl.rollout.observer import Observer
from parl.rollout.results import Result
from parl.spending.cache import key_of
from parl.swarm.event_loop import gather, run_to_end
from parl.tasks.scoring.cells import canonical
from parl.tasks.scoring.markdown import WrittenTable, heading_key
from parl.tasks.support import Cell

# What `parl make-tasks` teaches a model to do in one question.
_MOST_ROWS, _MOST_COLUMNS = 20, 2
_AT_ONCE = 8
Question = tuple[str, Mapping[str, Any]]  # with its context


def answer_all(
    answerer: Answerer, questions: Sequence[Question], traces: Path, observe: Observer
) -> list[Answer]:
    """Each episode is kept in `traces` as it ends, and one that is there is not run again."""
    paths = [traces / f"{key_of(*question)[:16]}.jsonl" for question in questions]
    waiting = {path: it for path, it in zip(paths, questions, strict=True) if not path.exists()}
    total, room, errors = len(set(paths)), asyncio.Semaphore(_AT_ONCE), []
    swarm = answerer.new_swarm()

    async def ask(path: Path, question: str, context: Mapping[str, Any]) -> None:
        async with room:
            top = await swarm.run(question, answerer.seed, None, context)
        if error := next(filter(None, (agent.error for agent in top.walk())), None):
            errors.append(error)
            return
        atomic.write_text(path, Episode(path.stem, "question", top).to_json() + "\n")
        del waiting[path]
        observe("answering", total - len(waiting), total, {})

    observe("answering", total - len(waiting), total, {})
    run_to_end(gather([ask(path, *question) for path, question in waiting.items()]))
    if errors:
        raise ParlError(
            f"{len(errors)} of {total} questions failed, such as with {errors[0]!r}; "
            "the others are kept, so add --resume to ask only those again"
        )
    return [Answer.of(_read_episode(it).orchestrator, it, answerer.has_corpus) for it in paths]


def _read_episode(path: Path) -> Episode:
    try:
        return Episode.from_json(read_text(path))
    except ValueError:
        raise ParlError(f"{path} is damaged; remove it and add --resume") from None


@dataclass(frozen=True)
class _Part:
    """The rows and columns of one question."""

    keys: list[str]
    columns: list[str]

    def question(self, noun: str) -> str:
        fields = " and ".join(column.replace(" and ", " & ") for column in self.columns)
        if len(self.keys) == 1:
            return f"What is the {fields} of {self.keys[0]}?"
        names = ("; " if any("," in key for key in self.keys) else ", ").join(self.keys)
        return f"Make a table of the {fields} for each {noun.lower()}: {names}."

    def cells(self, answer: Answer) -> dict[tuple[str, str], Cell]:
        """By key and column. Columns that the model has renamed are taken in their order."""
        if len(self.keys) == 1:
            return {(canonical(self.keys[0]), self.columns[0]): it for it in answer.cells[:1]}
        written = [name for name in answer.table.columns[1:] if name] if answer.table else []
        own = {heading_key(column): column for column in self.columns}
        names = {name: own.get(heading_key(name)) for name in written}
        if len(written) == len(own) and list(names.values()) != self.columns[::-1]:
            names = dict(zip(written, self.columns, strict=True))
        found = ((cell, names.get(cell.column)) for cell in reversed(answer.cells))
        return {(canonical(cell.row), column): cell for cell, column in found if column}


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

    @property
    def questions(self) -> list[str]:
        return [part.question(self.table.columns[0]) for part in self._parts()]

    def filled(self, answers: Sequence[Answer]) -> Result:
        found: dict[tuple[str, str], Cell] = {}
        for part, answer in zip(self._parts(), answers, strict=True):
            asked = set(map(canonical, part.keys))
            found |= {place: it for place, it in part.cells(answer).items() if place[0] in asked}
        rows, cells = [list(row) for row in self.table.rows], []
        for row in rows:
            for at, column in enumerate(self.table.columns):
                if not row[at] and (cell := found.get((canonical(row[0]), column))):
                    row[at] = cell.value
                    cells.append(replace(cell, row=row[0], column=column))
        if blank := sum(row.count("") for row in rows):
            logging.getLogger("parl").warning("the answers left %d cells blank", blank)
        return Result(WrittenTable(self.table.columns, rows), cells)

    def _parts(self) -> list[_Part]:
        by_columns: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        for key, *values in self.table.rows:
            pairs = zip(self.table.columns[1:], values, strict=True)
            name, blank = " ".join(key.split()), [column for column, value in pairs if not value]
            for start in range(0, len(blank), _MOST_COLUMNS):
                by_columns[tuple(blank[start : start + _MOST_COLUMNS])][name] = None
        parts = []
        for columns, named in by_columns.items():
            keys, count = list(named), -(-len(named) // _MOST_ROWS)
            if len(keys) == 1:  # one row is no table
                parts += [_Part(keys, [column]) for column in columns]
            else:
                parts += [_Part(keys[start::count], list(columns)) for start in range(count)]
        return parts


def _shown(value: Any) -> str:
    text = as_text(value)
    return str(getattr(text, "shown", text))
