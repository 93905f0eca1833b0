"""Whether a file's `1,234` is over a thousand or under two."""

import re
from collections.abc import Sequence
from dataclasses import replace

import regex

from parl.files.record import Record
from parl.files.text import Spelled
from parl.tasks.family import Task
from parl.tasks.scoring import AllOf, FinalAnswer, Table, gold_texts
from parl.tasks.scoring.cells import NUMBER_IN_TEXT

_AMOUNT = regex.compile(r"[-+<>~ \p{Sc}]{0,4}(\d[\d.,]{0,40}\d)(?:[ %°\p{Sc}]\D{0,20})?")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_COMMA = re.compile(r"\d+,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_WITH_POINT = re.compile(r"\d+\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def with_decimal_points(tasks: list[Task], records: Sequence[Record]) -> list[Task]:
    """Spreadsheets separate cells by semicolons or tabs where numbers have taken the comma."""
    separator = records[0].separator
    if separator not in (";", "\t"):
        return tasks
    numbers = {
        amount[1]: record
        for task, record in zip(tasks, records, strict=True)
        for text in gold_texts(task)
        if (amount := _AMOUNT.fullmatch(text))
    }
    unclear = [number for number in numbers if _EITHER.fullmatch(number)]
    clear = numbers.keys() - unclear
    comma, point = (any(map(form.fullmatch, clear)) for form in (_WITH_COMMA, _WITH_POINT))
    if unclear and (comma == point if separator == ";" else comma and not point):
        whole, decimal = re.sub("[.,]", "", unclear[0]), f"{unclear[0]}0"
        raise numbers[unclear[0]].error(
            f"{unclear[0]} may be {whole} or a decimal, and the file's other numbers do not settle "
            f"it; write {whole} for the one, or {decimal} for the other"
        )
    return list(map(_converted, tasks)) if comma and not point else tasks


def _converted(task: Task) -> Task:
    match answer := task.answer:
        case Table():
            rows = [{name: _plain(cell) for name, cell in row.items()} for row in answer.rows]
            answer = replace(answer, rows=rows)
        case AllOf():
            answer = replace(answer, values=list(map(_plain, answer.values)))
        case FinalAnswer():
            answer = FinalAnswer(_plain(answer))
        case _:
            answer = _plain(answer)
    return replace(task, answer=answer, aliases=tuple(map(_plain, task.aliases)))


def _plain(text: str) -> str:
    """It keeps the file's own spelling, which stays right."""

    def with_point(number: re.Match[str]) -> str:
        is_local = _WITH_COMMA.fullmatch(number[0])
        return number[0].replace(".", "").replace(",", ".") if is_local else number[0]

    plain = NUMBER_IN_TEXT.sub(with_point, text)
    return text if plain == text else Spelled(plain, text)
