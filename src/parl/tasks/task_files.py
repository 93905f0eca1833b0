"""Tasks, and answers to them, from users' records."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from parl.files.cells import as_list
from parl.files.record import Record, column_key
from parl.files.records import given_records, read_records
from parl.files.text import as_text
from parl.tasks.decimal_marks import with_decimal_points
from parl.tasks.family import Task
from parl.tasks.gold_answers import gold_of
from parl.tasks.gold_tables import widesearch_table
from parl.tasks.published import flattened
from parl.tasks.scoring import AllOf, FinalAnswer, Table

_ID = ("id", "instance_id", "task_id", "qid", "question_id")
_SOURCE = ("data_source", "source", "dataset")
_QUESTION = ("question", "query", "prompt", "problem")
_ANSWER = ("answer", "answers", "golden_answers")
_ALIASES = ("answer_aliases", "aliases")
_RESPONSE = ("response", "prediction", "answer")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0"), False)


def read_tasks(
    source: Path | Iterable[Any], name: str = "tasks", scored: bool = True
) -> list[Task]:
    """From a file or from rows in memory. Unless `scored` by us, an answer is anything, or none."""
    if isinstance(source, Path):
        needed = [_QUESTION, (*_ANSWER, "evaluation", "reward_model")] if scored else [_QUESTION]
        records, folder = read_records(source, needed), source.parent
    else:
        records, folder = given_records(source, name), Path()
    records = list(flattened(records)) or records
    if scored:
        _refuse_split_numbers(records)
    pairs = zip(records, _ids(records), strict=True)
    tasks = [_task(record, id, folder, scored) for record, id in pairs]
    return with_decimal_points(tasks, records) if scored else tasks


def read_responses(path: Path, tasks: Sequence[Task]) -> dict[str, str]:
    records = read_records(path, [_ID, _RESPONSE])
    known = {task.id for task in tasks}
    responses, places = {}, dict[str, str]()
    for record in records:
        # By presence, or an empty response would give way to a gold answer beside it.
        column = next(filter(record.has, _RESPONSE), None)
        if column is None or not record.has(*_ID):
            raise record.missing("id" if column else "response")
        id = record.text(*_ID, required=True)
        if id not in known and _with_source(record, id) in known:
            id = _with_source(record, id)
        if id not in known:
            raise record.error(f"no task has the id {id!r}; `parl tasks` shows the tasks' ids")
        if places.setdefault(id, record.place) != record.place:
            raise record.error(f"the id {id!r} was already used at {places[id]}")
        responses[id] = record.text(column)
    return responses


def as_written(task: Task) -> dict[str, Any]:
    """The task as a plain record."""
    written = {"id": task.id, "question": task.question, "answer": task.answer}
    match task.answer:
        case Table():
            written |= {"answer": task.answer.rows, "key": task.answer.key}
        case AllOf():
            written["answer"] = {"all_of": task.answer.written}
        case FinalAnswer():
            written["answer"] = f"#### {task.answer}"
    if task.aliases:
        written["answer_aliases"] = task.aliases
    return written if task.kind == "all" else written | {"kind": task.kind}


def _ids(records: Sequence[Record]) -> list[str]:
    """Where no record has an id, they are numbered from 1. Merged sources may share ids."""
    if all(record.get(*_ID) is None for record in records):
        return [str(number) for number in range(1, len(records) + 1)]
    given = [str(record.text(*_ID, required=True)) for record in records]
    shared = {id for id, count in Counter(given).items() if count > 1}
    ids = [
        _with_source(record, id) if id in shared else id
        for record, id in zip(records, given, strict=True)
    ]
    counts, seen, places = Counter(ids), Counter[str](), dict[tuple[str, str], str]()
    for number, (record, id) in enumerate(zip(records, ids, strict=True)):
        if counts[id] > 1:
            first = places.setdefault((id, record.text(*_QUESTION)), record.place)
            if first != record.place:
                raise record.error(f"the id {id!r} was already used at {first}")
            seen[id] += 1
            ids[number] = f"{id}#{seen[id]}"
    if seen:
        message = "different questions share the id %s, so they are named %s#1, %s#2 and so on"
        logging.getLogger("parl").warning(message, *[next(iter(seen))] * 3)
    return ids


def _with_source(record: Record, id: str) -> str:
    source = record.get(*_SOURCE)
    return f"{source}/{id}" if isinstance(source, str) else id


def _task(record: Record, id: str, folder: Path, scored: bool) -> Task:
    question = record.text(*_QUESTION, required=True)
    answer, aliases = record.get(*_ANSWER), as_list(record.get(*_ALIASES))
    evaluation = str(record.get("evaluation") or "")
    if answer is None and evaluation and (scored or "unique_columns" in evaluation):
        answer = widesearch_table(record, record.text(*_ID) or id, folder)
    elif not scored:
        answer = record.as_given(*_ANSWER)
    else:
        answer, others = gold_of(record, answer)
        aliases += others
    kind = record.text("kind", "type") or "all"
    golds = tuple(filter(None, map(as_text, aliases)))
    splittable = _splittable(record)
    width = len(answer.rows) if isinstance(answer, Table) else None
    return Task(id, str(question), answer, kind, None, golds, record.values, width, splittable)


def _refuse_split_numbers(records: Sequence[Record]) -> None:
    """A row that leaves out a blank last cell has room for the rest of an unquoted 1,200."""
    names = list(records[0].values) if records[0].separator == "," else []
    pairs = pairwise(names)
    following = next(
        (after for name, after in pairs if column_key(name) in map(column_key, _ANSWER)), ""
    )
    numeric = [record for record in records if following and record.text(following)[:1].isdigit()]

    def split_number(record: Record) -> str:
        start = re.search(r"(?<![\d.,])\d{1,3}$", record.text(*_ANSWER))
        rest = re.match(r"\d{3}(?!\d)", record.text(following))
        number = f"{start[0]},{rest[0]}" if start and rest else ""
        return number if number in record.line else ""

    is_a_column_of_numbers = len(numeric) == len(records) > 1 or not all(map(split_number, numeric))
    if numeric and not is_a_column_of_numbers:
        raise numeric[0].error(
            f"{split_number(numeric[0])} is read as two cells; put quotes around the answer, so "
            "that they show where it ends"
        )


def _splittable(record: Record) -> bool | None:
    if record.get("splittable") is None:
        return None
    text = str(record.as_given("splittable")).strip()
    if text.casefold() not in _TRUTH:
        raise record.error(f"splittable is {text[:40]!r}; write true or false, or leave it blank")
    return _TRUTH[text.casefold()]
