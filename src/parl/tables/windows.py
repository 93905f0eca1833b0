"""The few segments of a row's documents that a model should read for a column."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from parl.cells import Source
from parl.corpus.words import stems_of
from parl.tables.plan import Job
from parl.tables.values import typed_spans
from parl.tables.workers import Row

WINDOW_CHARS = 700
_LABEL_CHARS = 50
_WORD = re.compile(r"\S+")
# Not after an initial or a short title, as in "J. Smith", "Dr. Smith" and "Oct. 11".
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\b[A-Z][a-z]{2})[.!?]["”)]?\s+(?=["“(]?[A-Z])|[。！？]"""  # noqa: RUF001
)
_K1, _B = 1.2, 0.5
_QUERY_WEIGHT = 0.5  # the heading is the user's own, and the query only a model's guess


class Sentence(NamedTuple):
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        """With single spaces, since a model reads each further one as a token."""
        return " ".join(self.source.passage[self.start : self.end].split())

    def place_of(self, offset: int) -> int:
        """Where a character of `text` stands in the passage."""
        for word in _WORD.finditer(self.source.passage, self.start, self.end):
            if offset <= len(word[0]):
                return word.start() + offset
            offset -= len(word[0]) + 1
        return self.end


@dataclass(frozen=True)
class Window:
    """Sentences that follow each other under one heading."""

    sentences: tuple[Sentence, ...]

    @cached_property
    def text(self) -> str:
        return " ".join(sentence.text for sentence in self.sentences)

    @cached_property
    def starts(self) -> list[int]:
        """Of the sentences, in `text`."""
        return [0, *accumulate(len(sentence.text) + 1 for sentence in self.sentences[:-1])]

    def around(self, start: int, end: int) -> str:
        """The sentences that hold a span of `text`, after a short one that may be their label."""
        first, last = (bisect_right(self.starts, offset) - 1 for offset in (start, end - 1))
        first -= first > 0 and len(self.sentences[first - 1].text) < _LABEL_CHARS
        return " ".join(sentence.text for sentence in self.sentences[first : last + 1])

    def locate(self, start: int, end: int) -> tuple[Source, tuple[int, int]]:
        """A span of `text` in the passage in which it starts, cut off where that ends."""
        first, last = (bisect_right(self.starts, offset) - 1 for offset in (start, end - 1))
        source = self.sentences[first].source
        while self.sentences[last].source is not source:
            last -= 1
        return source, (
            self.sentences[first].place_of(start - self.starts[first]),
            self.sentences[last].place_of(end - self.starts[last]),
        )


def best_windows(job: Job, row: Row, count: int, chars: int = WINDOW_CHARS) -> list[Window]:
    """At most `count`, the best first. The opening is always among several, since it introduces
    the subject in words of its own. Windows without a value of the column's type come last."""
    windows = list(windows_of(row, chars))
    scores = relevance(job, row, [f"{w.sentences[0].source.heading} {w.text}" for w in windows])
    ranked = sorted(range(len(windows)), key=lambda index: -scores[index])

    def fitting(order: Sequence[int]) -> Iterator[int]:
        return (index for index in order if typed_spans(windows[index].text, job.type) != [])

    chosen = [index for _, index in zip(range(count), fitting(ranked), strict=False)]
    if count > 1 and chosen and (opening := next(fitting(range(len(windows))))) not in chosen:
        chosen[-1] = opening
    return [windows[index] for index in chosen or ranked[:1]]


def relevance(job: Job, row: Row, texts: Sequence[str]) -> list[float]:
    """BM25 among these texts, over words and pairs of words."""
    weights = dict.fromkeys(_terms(job.query), _QUERY_WEIGHT) | dict.fromkeys(_terms(job.name), 1.0)
    bags = [Counter(_terms(text)) for text in texts]
    mean_length = sum(bag.total() for bag in bags) / max(len(bags), 1) or 1
    damping = [_K1 * (1 - _B + _B * bag.total() / mean_length) for bag in bags]
    scores = [0.0] * len(bags)
    for term, weight in weights.items():
        holders = [index for index, bag in enumerate(bags) if term in bag]
        rarity = math.log(1 + (len(bags) - len(holders) + 0.5) / (len(holders) + 0.5))
        for index in holders:
            scores[index] += (
                weight * rarity * bags[index][term] / (bags[index][term] + damping[index])
            )
    return scores


def windows_of(row: Row, chars: int = WINDOW_CHARS) -> Iterator[Window]:
    held: list[Sentence] = []
    size, section = 0, ("", "")
    for source in (excerpt.source for excerpt in row.excerpts):
        for sentence in _sentences(source, chars):
            length = len(sentence.text) + 1
            if held and (size + length > chars or section != (source.document, source.heading)):
                yield Window(tuple(held))
                held, size = [], 0
            held.append(sentence)
            size, section = size + length, (source.document, source.heading)
    if held:
        yield Window(tuple(held))


def _sentences(source: Source, chars: int) -> Iterator[Sentence]:
    """One that is too long is cut at a comma, or else at a space."""
    text = source.passage
    ends = [0, *(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
    for start, stop in pairwise(ends):
        while start < stop:
            end = min(start + chars, stop)
            if end < stop:
                cuts = (text.rfind(mark, start + chars // 2, end) for mark in ("; ", ", ", " "))
                end = next((cut + 1 for cut in cuts if cut > 0), end)
            if words := text[start:end].strip():
                first = text.index(words[0], start)
                yield Sentence(source, first, first + len(words))
            start = end


def _terms(text: str) -> list[str]:
    stems = stems_of(text)
    return [*stems, *map(" ".join, pairwise(stems))]
