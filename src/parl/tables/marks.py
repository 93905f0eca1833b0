"""From what a model marks in passages to a few values of a column's type."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from parl.cells import ColumnType
from parl.corpus.words import stems_of
from parl.tables.plan import Job
from parl.tables.values import read_value, typed_spans
from parl.tables.wording import asks_where

Span = tuple[int, int]
_SPANS = 60  # of each passage
_MOST_TOKENS = {"list": 120, "text": 50}
_VALUES = 3
_LEAST_SHARE = 0.02
_NAME = r"[A-Z][\w'&.-]*\w(?: (?:of |de |van |von |& )?[A-Z][\w'&.-]*\w)*"
_PHRASE = r"(?!(?:and|or|but|which|who|with|as|is|are|it|in)\b)[\w-]+(?: (?!and\b|or\b)[\w-]+){0,2}"
_CLAUSE = re.compile(r"(?:,? [a-z]+){4}| (?:is|was|were|who|which) ")
_TWO_SENTENCES = re.compile(r"[a-z]{4}\. [A-Z]|\. \d+\. ")
_ASIDE = r"(?: \([^()]*\))?"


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


class Check(NamedTuple):
    """The log odds that a passage entails a claim, and that it contradicts it."""

    entails: float
    contradicts: float
    tokens_read: int


class Candidate(NamedTuple):
    passage: int
    span: Span
    margin: float  # the log of its odds against no answer
    share: float = 1.0  # of the odds of all values
    echoes: bool = False  # whether it has a word of the heading, as a clause about it would

    def features(self, check: Check | None) -> list[float]:
        return [1.0, self.margin, self.share, self.echoes, *([check.entails] if check else [])]


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """Logistic weights on a candidate's features, for whether it is right. The defaults are for
    a reader that was not calibrated."""

    checked: tuple[float, float, float, float, float] = (-2.3, 0.1, 0.9, -1.5, 0.55)
    unchecked: tuple[float, float, float, float] = (-2.0, 0.3, 1.0, -1.0)

    def confidence(self, candidate: Candidate, check: Check | None) -> float:
        weights = self.checked if check else self.unchecked
        return chance(float(np.dot(weights, candidate.features(check))))


def chance(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def candidates(
    job: Job, subject: str, texts: Sequence[str], marks: Sequence[Marks]
) -> list[Candidate]:
    """The likeliest first. Spans that overlap one, or repeat it elsewhere, count for it."""
    found = [
        (words.casefold(), Candidate(index, span, margin))
        for index, (text, each) in enumerate(zip(texts, marks, strict=True))
        for span, margin in _spans(text, each, job.type)
        if _could_be_value(words := text[slice(*span)], job, subject)
    ]
    found.sort(key=lambda pair: -pair[1].margin)
    total, values = np.logaddexp.reduce([each.margin for _, each in found]), list[Candidate]()
    while found and len(values) < _VALUES:
        (best_words, best), margins, rest = found[0], [], []
        for words, other in found:
            is_same = other.passage == best.passage and _overlap(other.span, best.span)
            if is_same or words == best_words:
                margins.append(other.margin)
            else:
                rest.append((words, other))
        margin, found = float(np.logaddexp.reduce(margins)), rest
        echoes = not set(stems_of(job.name)).isdisjoint(stems_of(best_words))
        values.append(best._replace(margin=margin, share=math.exp(margin - total), echoes=echoes))
    return [value for value in values if value.share >= _LEAST_SHARE]


def _could_be_value(words: str, job: Job, subject: str) -> bool:
    stems, heading = set(stems_of(words)), set(stems_of(job.name))
    # "4.2 Payment Terms" is the heading again, and the row's own name is no news.
    unnumbered = {stem for stem in stems if not stem.isdigit()} or stems
    is_echo = bool(stems) and (unnumbered <= heading or stems == set(stems_of(subject)))
    is_torn = words.count("(") != words.count(")") or _TWO_SENTENCES.search(words)
    is_misfit = asks_where(job) and typed_spans(words, "date")
    is_word = re.search(r"\w", words) and read_value(words, job.type)
    return bool(is_word) and not (is_echo or is_torn or is_misfit)


def whole_list(text: str, start: int, end: int) -> Span:
    """The model often marks only a part of "A, B and C"."""
    item = _NAME if text[start].isupper() else _PHRASE
    rest = rf"(?:{_ASIDE}[,;] {item})*(?:{_ASIDE}[,;]? (?:and|or) {item}|(?=\.?$|\. ))"
    is_closed = re.search(r" (?:and|or) [^,;]*$", text[start:end])
    if not is_closed and (after := re.compile(rest).match(text, end)):
        end = after.end()
    # Not a sentence's first word, which has a capital in any case.
    earlier = re.compile(rf"(?<=[a-z:,;] ){_NAME}{_ASIDE}(?:,? and|[,;]) $")
    while item == _NAME and (before := earlier.search(text, 0, start)):
        start = before.start()
    return start, end


def _spans(text: str, marks: Marks, type: ColumnType) -> Iterator[tuple[Span, float]]:
    scores, tokens = marks.starts[:, None] + marks.ends, np.arange(len(marks.offsets))
    reach = tokens - tokens[:, None]
    firsts, lasts = np.nonzero((reach >= 0) & (reach < _MOST_TOKENS.get(type, 30)))
    typed = typed_spans(text, "date" if type == "name" else type)
    for index in np.argsort(-scores[firsts, lasts])[:_SPANS]:
        first, last = firsts[index], lasts[index]
        span = _whole_words(text, int(marks.offsets[first, 0]), int(marks.offsets[last, 1]))
        fits = [span] if typed is None else [each for each in typed if _overlap(each, span)]
        for fit in _name_in(text, span, fits) if type == "name" else fits[:1]:
            yield fit, float(scores[first, last])


def _name_in(text: str, span: Span, dates: list[Span]) -> list[Span]:
    """From its first word with a capital to its last. A date is not a name, and nor is a clause."""
    words = [
        word
        for word in re.compile(r"\S+").finditer(text, *span)
        if (not word[0].islower() or word[0][0].isdigit() or text.islower())
        and re.search(r"\w", word[0])
        and not any(_overlap(word.span(), date) for date in dates)
    ]
    if not words or _CLAUSE.search(text, words[0].start(), words[-1].end()):
        return []
    return [_whole_words(text, words[0].start(), words[-1].end())]


def _whole_words(text: str, start: int, end: int) -> Span:
    def splits_word(at: int) -> bool:
        return at > 0 and bool(re.fullmatch(r"[0-9A-Za-zÀ-ɏ]{2}", text[at - 1 : at + 1]))

    while start < end and text[start] in " ,;:)":
        start += 1
    while start < end and text[end - 1] in " ,;:(":
        end -= 1
    if re.search(r"\w{5}\.$", text[start:end]):  # a full stop, unlike that of "Inc."
        end -= 1
    while splits_word(start):
        start -= 1
    while splits_word(end):
        end += 1
    return start, end


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
