"""Tasks, and answers to them, from users' records."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from parl.files.record import Record
from parl.files.records import given_records, read_records
from parl.files.text import as_text
from parl.tasks.family import Task
from parl.tasks.gold_tables import own_table, widesearch_table
from parl.tasks.scoring import Table

_ID = ("id", "instance_id", "task_id")
_QUESTION = ("question", "query", "prompt")
_ANSWER = ("answer", "answers", "golden_answers")
_RESPONSE = ("response", "prediction", "answer")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0"), False)
_LIST_IN_A_CELL = re.compile(r"""\[\s*(["'{]|\]$)""")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s*)+\]")


def read_tasks(
    source: Path | Iterable[Any], name: str = "tasks", scored: bool = True
) -> list[Task]:
    """From a file or from rows in memory. Unless `scored` by us, an answer is anything, or none."""
    if isinstance(source, Path):
        needed = [_QUESTION, (*_ANSWER, "evaluation")] if scored else [_QUESTION]
        records, folder = read_records(source, needed), source.parent
    else:
        records, folder = given_records(source, name), Path()
    ids = _ids(records)
    return [_task(record, id, folder, scored) for record, id in zip(records, ids, strict=True)]


def read_responses(path: Path, tasks: Sequence[Task]) -> dict[str, str]:
    records = read_records(path, [_ID, _RESPONSE])
    known = {task.id for task in tasks}
    responses = {}
    for record, id in zip(records, _ids(records), strict=True):
        # By presence, or an empty response would give way to a gold answer beside it.
        column = next(filter(record.has, _RESPONSE), None)
        if column is None or not record.has(*_ID):
            raise record.missing("id" if column else "response")
        if id not in known:
            raise record.error(f"no task has the id {id!r}")
        responses[id] = record.text(column)
    return responses


def as_written(task: Task) -> dict[str, Any]:
    """The task as a plain record."""
    written = {"id": task.id, "question": task.question, "answer": task.answer}
    if isinstance(task.answer, Table):
        written |= {"answer": task.answer.rows, "key": task.answer.key}
    if task.aliases:
        written["answer_aliases"] = task.aliases
    return written if task.kind == "all" else written | {"kind": task.kind}


def as_list(value: Any) -> list[Any]:
    """A list, a cell that spells one as JSON or as Python does, or one value."""
    value = _unpacked(value)
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _ids(records: Sequence[Record]) -> list[str]:
    """Where no record has an id, they are numbered from 1."""
    if all(record.get(*_ID) is None for record in records):
        return [str(number) for number in range(1, len(records) + 1)]
    places: dict[str, str] = {}
    for record in records:
        id = record.text(*_ID, required=True)
        if id in places:
            raise record.error(f"the id {id!r} was already used at {places[id]}")
        places[id] = record.place
    return list(places)


def _task(record: Record, id: str, folder: Path, scored: bool) -> Task:
    question = record.text(*_QUESTION, required=True)
    answer: Any = _unpacked(record.get(*_ANSWER))
    aliases = as_list(record.get("answer_aliases", "aliases"))
    evaluation = str(record.get("evaluation") or "")
    if answer is None and evaluation and (scored or "unique_columns" in evaluation):
        answer = widesearch_table(record, id, folder)
    elif not scored:
        answer = record.as_given(*_ANSWER)
    elif isinstance(answer, list) and any(isinstance(row, dict) for row in answer):
        answer = own_table(record, answer, _key(record, answer[0]))
    else:
        answer, *others = _short_answers(record, answer)
        aliases += others
    kind = record.text("kind", "type") or "all"
    golds = tuple(filter(None, map(as_text, aliases)))
    splittable = _splittable(record)
    width = len(answer.rows) if isinstance(answer, Table) else None
    return Task(id, question, answer, kind, None, golds, record.values, width, splittable)


def _splittable(record: Record) -> bool | None:
    if record.get("splittable") is None:
        return None
    text = str(record.as_given("splittable")).strip()
    if text.casefold() not in _TRUTH:
        raise record.error(f"splittable is {text[:40]!r}; write true or false, or leave it blank")
    return _TRUTH[text.casefold()]


def _short_answers(record: Record, answer: Any) -> list[str]:
    if isinstance(answer, dict) and "text" in answer:  # SQuAD's form
        answer = answer["text"]
    answers = answer if isinstance(answer, list | tuple) else [answer]
    if any(isinstance(one, dict | list | bytes | Table) for one in answers):
        raise record.error("an answer must be text, a list of texts, or a list of row objects")
    if isinstance(answer, str) and _LIST_IN_A_CELL.match(answer.strip()):
        raise record.error("the answer looks like a table or a list, but is not valid JSON")
    texts = list(filter(None, map(as_text, answers)))
    if not texts:
        raise record.missing("answer")
    return texts


def _key(record: Record, row: Any) -> list[Any]:
    key = _unpacked(record.get("key"))
    is_several = isinstance(key, str) and isinstance(row, dict) and key not in row
    return re.split("[,;|]", key) if is_several else as_list(key)


def _unpacked(value: Any) -> Any:
    if not (isinstance(value, str) and _LIST_IN_A_CELL.match(value.strip())):
        return value
    if _NUMPY_LIST.fullmatch(value.strip()):  # Python would join texts that have no comma between
        value = f"[{', '.join(re.findall(_QUOTED, value))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return value
