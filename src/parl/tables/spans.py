"""The worker for prose: a model marks a column's value in a few windows of each row."""

import asyncio
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from parl.cells import ColumnType
from parl.corpus.words import stems_of
from parl.tables.plan import ITEM, Job
from parl.tables.statements import statement_of
from parl.tables.values import read_value, typed_spans
from parl.tables.windows import Window, best_windows
from parl.tables.workers import Finding, Row

WINDOWS = 3
_ROWS_AT_ONCE = 8  # a cancelled table stops after so many
_CANDIDATES = 60
_MOST_TOKENS = {"list": 120, "text": 50}
_TITLE_CHARS = 80
_OPENINGS = {"name": "Who or what is", "date": "When is", "list": "What are"}
_NAME = r"[A-Z][\w'’&.-]*\w(?: (?:of |de |van |von |& )?[A-Z][\w'’&.-]*\w)*"  # noqa: RUF001
_PHRASE = r"(?!(?:and|or|but|which|who|with|as|is|are|it|in)\b)[\w-]+(?: (?!and\b|or\b)[\w-]+){0,2}"


class Asked(NamedTuple):
    question: str
    passage: str
    title: str = ""  # tells who "she" or "the company" is, but holds no answer


class Marks(NamedTuple):
    """For each token of a passage: its characters, and the logits that an answer starts or ends
    there, less those of no answer."""

    offsets: NDArray[np.int_]
    starts: NDArray[np.float32]
    ends: NDArray[np.float32]
    tokens_read: int


@dataclass(frozen=True)
class Calibration:
    """A logistic model of whether a value is right."""

    margin: float = 0.5
    share: float = 0.0
    bias: float = 0.0

    def confidence(self, choice: "Choice") -> float:
        logit = self.margin * choice.margin + self.share * choice.share + self.bias
        return (1 + math.tanh(logit / 2)) / 2


class SpanModel(Protocol):
    calibration: Calibration

    def mark(self, asked: Sequence[Asked]) -> list[Marks]: ...


class Choice(NamedTuple):
    passage: int
    span: tuple[int, int]
    margin: float  # the log of its odds against no answer
    share: float = 1.0  # of the odds of all values


class SpanWorker:
    def __init__(self, load: Callable[[], SpanModel]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._model: SpanModel | None = None

    async def read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        findings = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            findings += await asyncio.to_thread(
                self._read, job, rows[start : start + _ROWS_AT_ONCE]
            )
        return findings

    def _read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        with self._lock:  # one model, which uses every core
            if job.type == "yes/no":
                return [statement_of(job, row) for row in rows]
            chosen = [best_windows(job, row, WINDOWS) for row in rows]
            fitting = [[w for w in some if typed_spans(w.text, job.type) != []] for some in chosen]
            pairs = [
                Asked(question_of(job, row.subject), window.text, _title(row, window))
                for row, windows in zip(rows, fitting, strict=True)
                for window in windows
            ]
            if pairs and self._model is None:
                self._model = self._load()
            marks = iter(self._model.mark(pairs) if self._model else [])
        return [
            self._finding(job, row, windows, list(islice(marks, len(read))))
            for row, windows, read in zip(rows, chosen, fitting, strict=True)
        ]

    def _finding(self, job: Job, row: Row, windows: list[Window], marks: list[Marks]) -> Finding:
        tokens = sum(each.tokens_read for each in marks)
        choice = choose(job, row.subject, [w.text for w in windows], marks) if marks else None
        if not (choice and self._model):
            closest = windows[0].sentences[0] if windows else row.excerpts[0]
            return Finding(closest.source, input_tokens=tokens)
        window = windows[choice.passage]
        span = whole_list(window.text, *choice.span) if job.type == "list" else choice.span
        source, span = window.locate(*span)
        confidence = self._model.calibration.confidence(choice)
        # Far below the bar, a span is not a doubtful value but only the model's least bad.
        return Finding(source, span if confidence > 0.1 else None, confidence, input_tokens=tokens)


def question_of(job: Job, subject: str) -> str:
    if job.question:
        return job.question.replace(ITEM, subject or "it")
    heading = job.name.replace("_", " ").strip()
    if heading.endswith("?"):
        return f"{subject}: {heading}" if subject else heading
    heading = re.sub(r"\b[A-Z][a-z]+\b", lambda word: word[0].lower(), heading)
    opening = _OPENINGS.get(job.type, "What is")
    return f"{opening} the {heading} of {subject}?" if subject else f"{opening} the {heading}?"


def choose(job: Job, subject: str, texts: Sequence[str], marks: Sequence[Marks]) -> Choice | None:
    """The likeliest value. Spans that overlap it, or repeat it elsewhere, count for it."""
    echoes = set(stems_of(job.name)), set(stems_of(subject))
    found = []
    for index, (text, each) in enumerate(zip(texts, marks, strict=True)):
        for span, margin in _candidates(text, each, job.type):
            words = text[slice(*span)]
            stems = set(stems_of(words))
            unnumbered = {stem for stem in stems if not stem.isdigit()} or stems
            is_echo = bool(stems) and (unnumbered <= echoes[0] or stems == echoes[1])
            if not is_echo and read_value(words, job.type):
                found.append(Choice(index, span, margin))
    if not found:
        return None

    def words_of(choice: Choice) -> str:
        return texts[choice.passage][slice(*choice.span)].casefold()

    best = max(found, key=lambda choice: choice.margin)
    agreeing = [
        other.margin
        for other in found
        if words_of(other) == words_of(best)
        or (other.passage == best.passage and _overlap(other.span, best.span))
    ]
    margin, total = map(np.logaddexp.reduce, (agreeing, [other.margin for other in found]))
    return best._replace(margin=float(margin), share=math.exp(margin - total))


def whole_list(text: str, start: int, end: int) -> tuple[int, int]:
    """The model often marks only a part of "A, B and C"."""
    item = _NAME if text[start].isupper() else _PHRASE
    aside = r"(?: \([^()]*\))?"
    rest = rf"(?:{aside}[,;] {item})*(?:{aside}[,;]? (?:and|or) {item}|(?=\.?$|\. ))"
    is_closed = re.search(r" (?:and|or) [^,;]*$", text[start:end])
    if not is_closed and (after := re.compile(rest).match(text, end)):
        end = after.end()
    if item == _NAME and (
        before := re.search(rf"(?<=[\w:,] )(?:{item}{aside}(?:,? and|[,;]) )+$", text[:start])
    ):
        start = before.start()
    return start, end


def _title(row: Row, window: Window) -> str:
    title = window.sentences[0].source.heading[:_TITLE_CHARS] if row.subject else ""
    return "" if window.text.startswith(title) else title


def _candidates(
    text: str, marks: Marks, type: ColumnType
) -> Iterator[tuple[tuple[int, int], float]]:
    if not len(marks.offsets):
        return
    offsets = marks.offsets
    scores = marks.starts[:, None] + marks.ends
    reach = np.arange(len(offsets)) - np.arange(len(offsets))[:, None]
    scores[(reach < 0) | (reach >= _MOST_TOKENS.get(type, 30))] = -np.inf
    typed = typed_spans(text, type)
    for flat in np.argsort(-scores, axis=None)[:_CANDIDATES]:
        first, last = divmod(int(flat), len(offsets))
        if (score := float(scores[first, last])) == -np.inf:
            return
        span = _whole_words(text, int(offsets[first, 0]), int(offsets[last, 1]))
        if type == "name":
            fits = _name_in(text, *span)
        else:
            fits = [span] if typed is None else [each for each in typed if _overlap(each, span)]
        if fits:
            yield fits[0], score


def _name_in(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """From its first word with a capital to its last. A date is not a name."""
    if text.islower():
        return [(start, end)]
    words = text[start:end]
    for first, last in typed_spans(words, "date") or ():
        words = words[:first] + " " * (last - first) + words[last:]
    marked = [w for w in re.finditer(r"\S+", words) if not w[0].islower() or w[0][0].isdigit()]
    if not any(re.search(r"[^\W\d]", word[0]) for word in marked):
        return []
    return [_whole_words(text, start + marked[0].start(), start + marked[-1].end())]


def _whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start] in " ,;:.":
        start += 1
    while start < end and text[end - 1] in " ,;:":
        end -= 1

    def splits_word(at: int) -> bool:
        return at > 0 and bool(re.fullmatch(r"[0-9A-Za-zÀ-ɏ]{2}", text[at - 1 : at + 1]))

    while splits_word(start):
        start -= 1
    while splits_word(end):
        end += 1
    return start, end


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]
