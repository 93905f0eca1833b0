"""Data sets in the forms that their makers publish, as flat records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from parl.cells import NOT_FOUND
from parl.files.cells import as_list
from parl.files.record import Record
from parl.files.text import as_text
from parl.tasks.scoring import FinalAnswer

_UNANSWERABLE = [NOT_FOUND, "unanswerable", "no answer"]
_MATHS = re.compile("math|gsm8k|aime", re.IGNORECASE)


def flattened(records: Iterable[Record]) -> Iterator[Record]:
    """SQuAD nests questions in paragraphs and those in articles. MRQA has one level less."""
    for record in records:
        name = next((key for key in ("paragraphs", "qas") if _is_nested(record, key)), None)
        if name and not record.has("question"):
            shared = {key: value for key, value in record.values.items() if key != name}
            inner = enumerate(record.as_given(name), start=1)
            yield from flattened(
                Record(f"{record.place}.{n}", shared | fields) for n, fields in inner
            )
        elif list(record.values) != ["header"]:
            yield _from_verl(record)


def published_answer(record: Record, answer: Any) -> Any:
    """The forms of SQuAD and TriviaQA as a list of right answers; FanOutQA's as wanted whole."""
    if record.has("decomposition") and record.has("categories") and answer is not None:
        return {"all_of": answer}
    if record.get("is_impossible") is True or answer == {"text": [], "answer_start": []}:
        return _UNANSWERABLE
    if _is_objects(answer) and all(
        list(span) == ["text"] or {"text", "answer_start"} <= span.keys() for span in answer
    ):
        return list(dict.fromkeys(Record(record.place, span).text("text") for span in answer))
    if isinstance(answer, dict):
        inner = Record(record.place, answer)
        if inner.has("value") and inner.has("aliases"):
            return [inner.get("value"), *as_list(inner.get("aliases"))]
        if inner.has("text"):
            return inner.get("text")
    return answer


def _from_verl(record: Record) -> Record:
    """Its `prompt` is a conversation, and its gold is in `reward_model`."""
    added: dict[str, Any] = {}
    if _is_objects(messages := record.get("prompt")) and not record.has("question", "query"):
        if any(message.get("role") not in ("system", "user") for message in messages):
            raise record.error("the prompt may hold only system and user messages")
        texts = (
            Record(record.place, message).text("content", required=True) for message in messages
        )
        added["question"] = "\n\n".join(texts)
    reward = record.get("reward_model")
    if isinstance(reward, dict) and not record.has("answer", "answers", "golden_answers"):
        truth = reward.get("ground_truth")
        if isinstance(truth, dict) and list(truth) == ["target"]:  # Search-R1's
            truth = truth["target"]
        elif isinstance(truth, str | int | float):
            is_final = _MATHS.search(f"{record.get('ability')} {record.get('data_source')}")
            truth = FinalAnswer(as_text(truth)) if is_final else truth
        added["answer"] = truth
    return replace(record, values={**record.values, **added}) if added else record


def _is_nested(record: Record, name: str) -> bool:
    return record.as_given(name) == [] or _is_objects(record.get(name))


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)
