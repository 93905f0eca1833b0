"""A record's gold answer, in the form that says how it is scored."""

import re
from typing import Any

from parl.files.cells import LIST_IN_A_CELL, as_list, unpacked
from parl.files.record import Record
from parl.files.text import Spelled, as_text
from parl.tasks.gold_tables import own_table, rows_in_text
from parl.tasks.published import published_answer
from parl.tasks.scoring import AllOf, FinalAnswer, Table
from parl.tasks.scoring.final import final_of

_NAMED_LINE = re.compile(r"(?:[-*•] |\d+\. )?([^:\n]{1,100}): +(\S.*)")
_BETWEEN_CELLS = ("\t", " - ", " \u2013 ", " — ", " = ", " → ", " -> ", ";", ",")
_LONGEST_ROW = 200


def gold_of(record: Record, given: Any) -> tuple[Table | AllOf | str, list[str]]:
    """The answer, and the others that are as right."""
    answer = published_answer(record, unpacked(given))
    if type(answer) is str:
        if final := final_of(answer):
            return FinalAnswer(final), []
        answer = rows_in_text(record, answer) or _parts(answer, record) or answer
    if isinstance(answer, list) and any(isinstance(row, dict) for row in answer):
        return own_table(record, answer, _key(record, answer[0])), []
    if isinstance(answer, dict) and list(answer) == ["all_of"]:
        return _all_of(record, answer["all_of"]), []
    if isinstance(answer, FinalAnswer):
        return answer, []
    first, *others = _short_answers(record, answer)
    return first, others


def _short_answers(record: Record, answer: Any) -> list[str]:
    answers = answer if isinstance(answer, list | tuple) else [answer]
    if any(isinstance(one, dict | list | bytes | Table) for one in answers):
        raise record.error(
            'an answer must be text, a list of texts, a list of row objects, or {"all_of": …}'
        )
    if isinstance(answer, str) and LIST_IN_A_CELL.match(answer.strip()):
        raise record.error("the answer looks like a table or a list, but is not valid JSON")
    texts = list(filter(None, map(as_text, answers)))
    if not texts:
        raise record.missing("answer")
    is_formatted = isinstance(answer, Spelled) and answer.shown != answer
    return [str(answer), answer.shown] if is_formatted else texts


def _all_of(record: Record, parts: Any) -> AllOf:
    names = list(map(as_text, parts)) if isinstance(parts, dict) else []
    values = list(parts.values()) if isinstance(parts, dict) else as_list(parts)
    texts = list(map(as_text, values))
    if not (texts and all(texts + names)) or any(isinstance(part, dict | list) for part in values):
        raise record.error("an answer's parts must be a list or an object of texts, none empty")
    return AllOf(texts, names)


def _parts(text: str, record: Record) -> dict[str, Any] | None:
    """As a bag of words, rows would score the same with their values swapped."""
    lines = [line.strip() for line in text.split("\n" if "\n" in text else "; ") if line.strip()]
    if len(lines) < 2 or max(map(len, lines)) > _LONGEST_ROW:
        return None
    named = {found[1]: found[2] for found in map(_NAMED_LINE.fullmatch, lines) if found}
    if len(named) == len(lines):
        return {"all_of": named}
    counts = {mark: {line.count(mark) for line in lines} for mark in _BETWEEN_CELLS}
    mark = next((mark for mark, own in counts.items() if len(own) == 1 and own != {0}), "")
    if not mark or "\n" not in text:
        return None
    asked = record.text("question", "query", "problem").casefold()
    has_header = any(cell.strip().casefold() in asked for cell in lines[0].split(mark)[1:] if cell)
    return {"all_of": lines[has_header:]}


def _key(record: Record, row: Any) -> list[Any]:
    key = unpacked(record.get("key"))
    is_several = isinstance(key, str) and isinstance(row, dict) and key not in row
    return re.split("[,;|]", key) if is_several else as_list(key)
