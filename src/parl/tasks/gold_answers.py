"""A record's gold answer, in the form that says how it is scored."""

import re
from typing import Any

from parl.files.cells import LIST_IN_A_CELL, as_list, unpacked
from parl.files.record import Record
from parl.files.text import Spelled, as_text
from parl.tasks.gold_tables import own_table, rows_in_text
from parl.tasks.published import published_answer
from parl.tasks.scoring import AllOf, FinalAnswer, Table
from parl.tasks.scoring.final import marked_answer

_NAMED_LINE = re.compile(r"(?:[-*•] |\d+\. )?([^:\n]{1,100}): +(\S.*)")


def gold_of(record: Record, given: Any) -> tuple[Table | AllOf | str, list[str]]:
    """The answer, and the others that are as right."""
    answer = published_answer(record, unpacked(given))
    if type(answer) is str:
        answer = rows_in_text(record, answer) or _named_lines(answer) or answer
    if isinstance(answer, list) and any(isinstance(row, dict) for row in answer):
        return own_table(record, answer, _key(record, answer[0])), []
    if isinstance(answer, dict) and list(answer) == ["all_of"]:
        return _all_of(record, answer["all_of"]), []
    if isinstance(answer, FinalAnswer):
        return answer, []
    if isinstance(answer, str) and (final := marked_answer(answer)):
        return FinalAnswer(final), []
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
    is_formatted = isinstance(answer, Spelled) and not record.separator and answer.shown != answer
    return [str(answer), answer.shown] if is_formatted else texts


def _all_of(record: Record, parts: Any) -> AllOf:
    names = list(map(as_text, parts)) if isinstance(parts, dict) else []
    values = list(parts.values()) if isinstance(parts, dict) else as_list(parts)
    texts = list(map(as_text, values))
    if not (texts and all(texts + names)) or any(isinstance(it, dict | list) for it in values):
        raise record.error("an answer's parts must be a list or an object of texts, none empty")
    return AllOf(texts, names)


def _named_lines(text: str) -> dict[str, Any] | None:
    """As a bag of words, `name: value` lines would score the same with their values swapped."""
    lines = [_NAMED_LINE.fullmatch(line.strip()) for line in text.split("\n") if line.strip()]
    parts = {line[1]: line[2] for line in lines if line}
    return {"all_of": parts} if len(parts) == len(lines) > 1 else None


def _key(record: Record, row: Any) -> list[Any]:
    key = unpacked(record.get("key"))
    is_several = isinstance(key, str) and isinstance(row, dict) and key not in row
    return re.split("[,;|]", key) if is_several else as_list(key)
