"""Wordings for a column, from the sentences in which the examples' values stand."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from parl.adapt.marking import Wanted
from parl.corpus.words import stemmed, stems_of, words_of
from parl.tables.windows import windows_of
from parl.tables.workers import Row

_BEFORE, _AFTER = 20, 6  # words around a value that count as its context
_QUERY_WORDS = (6, 3, 10)
_LEAD_WORDS = (8, 4)
_MOST_LEADS = 6
_WORD = re.compile(r"[^\W\d]+")
_ASKING = {"date": ["when"], "number": ["how long", "how much"], "list": ["who", "what"]}
_TYPES = {"text": ["name", "text"], "list": ["list"], "number": ["number", "text"]}


class Options(NamedTuple):
    """What each part of a job could be, with the likeliest first."""

    type: list[str]
    query: list[str]
    question: list[str]


class _Mention(NamedTuple):
    before: list[str]
    after: list[str]

    @property
    def words(self) -> list[str]:
        return words_of(" ".join([*self.before, *self.after]))


def options_for(heading: str, examples: Sequence[tuple[Row, Wanted]]) -> Options:
    stated = [(row, wanted) for row, wanted in examples if wanted.text]
    [(kind, _)] = Counter(wanted.type for _, wanted in stated).most_common(1)
    texts = [window.text for row, _ in examples for window in windows_of(row)]
    holders = Counter(stem for text in texts for stem in set(stems_of(text)))
    rarity = {stem: math.log(len(texts) / count) for stem, count in holders.items()}
    found = [own for row, wanted in stated if (own := list(_mentions(row, wanted)))]
    mentions, weights = _likeliest(found, rarity, set(stems_of(heading)))
    spellings = Counter(word for mention in mentions for word in mention.words)
    spelled = {stemmed([word])[0]: word for word, _ in reversed(spellings.most_common())}
    ranked = [spelled[stem] for stem in sorted(weights, key=lambda stem: -weights[stem])]
    queries = [" ".join(ranked[:count]) for count in _QUERY_WORDS]
    questions = _questions(mentions, weights, _ASKING.get(kind, ["what", "who"]))
    unique = (list(dict.fromkeys(filter(None, own))) for own in (queries, questions))
    return Options(_TYPES.get(kind, [kind]), *unique)


def _mentions(row: Row, wanted: Wanted) -> Iterator[_Mention]:
    for window in windows_of(row):
        for start, end in wanted.places(text := window.text):
            opening = max(at for at in window.starts if at <= start)
            before, after = _WORD.findall(text[opening:start]), _WORD.findall(text[end:])
            yield _Mention(before[-_BEFORE:], after[:_AFTER])


def _likeliest(
    found: list[list[_Mention]], rarity: dict[str, float], heading: set[str]
) -> tuple[list[_Mention], dict[str, float]]:
    """A value also stands where it means something else, as New York does in an address. Each
    row's true mention is taken to be the one with the rare words that other rows' mentions have."""
    stems = [[set(stemmed(mention.words)) for mention in own] for own in found]
    shares = [
        {stem: 1 / math.sqrt(len(own)) for each in own for stem in each} for own in stems
    ]
    chosen = [0] * len(found)
    for _ in range(3):
        total: Counter[str] = Counter(dict.fromkeys(heading, len(found) // 2))
        for own in shares:
            total.update(own)
        for row, own in enumerate(stems):
            scores = [
                sum((total[stem] - shares[row].get(stem, 0)) * rarity.get(stem, 0) for stem in sorted(each))
                for each in own
            ]
            chosen[row] = scores.index(max(scores))
        shares = [dict.fromkeys(own[at], 1.0) for own, at in zip(stems, chosen, strict=True)]
    rows = Counter(stem for own in shares for stem in sorted(own))
    least = max(2, len(found) // 4)  # so that no one document's names get in
    weights = {stem: count * rarity.get(stem, 0) for stem, count in rows.items() if count >= least}
    return [own[at] for own, at in zip(found, chosen, strict=True)], weights


def _questions(mentions: list[_Mention], weights: dict[str, float], asking: list[str]) -> Iterator[str]:
    """The words that lead up to a value, without those of one document alone, as a question."""
    leads = [
        [word.lower() for word in mention.before if word[1:] and weights.keys() >= set(stems_of(word))]
        for mention in mentions
    ]

    def weight(lead: list[str]) -> float:
        return sum(weights[stem] for stem in sorted(set(stems_of(" ".join(lead[-_LEAD_WORDS[0]:])))))

    for lead in sorted(filter(weight, leads), key=weight, reverse=True)[:_MOST_LEADS]:
        for word in asking:
            for count in _LEAD_WORDS:
                yield f"{word.capitalize()} {' '.join(lead[-count:])}?"
                yield f"{' '.join(lead[-count:]).capitalize()} {word}?"
