"""Wordings for a column, from the sentences in which the examples' values stand."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import islice, pairwise, product
from statistics import mode
from typing import NamedTuple

from parl.adapt.marking import Wanted
from parl.corpus.words import stemmed, stems_of, words_of
from parl.tables.values import dates_in
from parl.tables.windows import windows_of
from parl.tables.workers import Row

_BEFORE, _AFTER = 20, 6  # words around a value that count as its context
_QUERY_WORDS = (6, 3, 10)
_LEAD_WORDS = 8
_MOST_LEADS = 8
_WORD = re.compile(r"[^\W\d_]{2,20}")
_DATE = "somedate"  # no document has this word, so it is never kept
_JOINTS = {"as", "at", "for", "in", "of", "on", "the", "this", "to", "and", "or", "a", "an"}
_ASIDE = re.compile(r"\([^()]*\)")
_STATEMENT = re.compile(r"(?:.* )?((?:this|the) \w+|it) (is|are|was|were|has|shall|will|may) (.+)")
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
    kind = mode([wanted.type for _, wanted in stated] or ["text"])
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
    # An empty one leaves it to the heading.
    unique = (list(dict.fromkeys([*own, ""])) for own in (queries, questions))
    return Options(_TYPES.get(kind, [kind]), *unique)


def _mentions(row: Row, wanted: Wanted) -> Iterator[_Mention]:
    for window in windows_of(row):
        for start, end in wanted.places(text := window.text):
            opening = max(at for at in window.starts if at <= start)
            yield _Mention(
                _words_in(text[opening:start])[-_BEFORE:], _words_in(text[end:])[:_AFTER]
            )


def _words_in(text: str) -> list[str]:
    """Without asides, and with one word for any date."""
    for date in reversed(list(dates_in(text))):
        text = f"{text[: date.start()]} {_DATE} {text[date.end() :]}"
    return _WORD.findall(_ASIDE.sub(" ", text).lower())


def _likeliest(
    found: list[list[_Mention]], rarity: dict[str, float], heading: set[str]
) -> tuple[list[_Mention], dict[str, float]]:
    """A value also stands where it means something else, as New York does in an address. Each
    row's true mention is taken to be the one with the rare words that other rows' mentions have."""
    stems = [[set(stemmed(mention.words)) for mention in own] for own in found]
    shares = [{stem: 1 / math.sqrt(len(own)) for each in own for stem in each} for own in stems]
    chosen = [0] * len(found)
    for _ in range(3):
        total: Counter[str] = Counter(dict.fromkeys(heading, len(found) // 2))
        for own in shares:
            total.update(own)
        for row, mentions in enumerate(stems):
            scores = [
                sum(
                    (total[stem] - shares[row].get(stem, 0)) * rarity.get(stem, 0)
                    for stem in sorted(each)
                )
                for each in mentions
            ]
            chosen[row] = scores.index(max(scores))
        shares = [dict.fromkeys(own[at], 1.0) for own, at in zip(stems, chosen, strict=True)]
    rows = Counter(stem for own in shares for stem in sorted(own))
    least = max(2, len(found) // 4)  # so that no one document's names get in
    weights = {
        stem: count * rarity[stem]
        for stem, count in rows.items()
        if count >= least and stem in rarity
    }
    return [own[at] for own, at in zip(found, chosen, strict=True)], weights


def _questions(
    mentions: list[_Mention], weights: dict[str, float], asking: list[str]
) -> Iterator[str]:
    """The words that lead up to a value, as a question. Those of few documents are left out."""
    leads = [_common(mention.before, weights.keys()) for mention in mentions]
    shared = Counter(pair for lead in leads for pair in set(pairwise(lead)))

    def typicality(lead: list[str]) -> float:
        pairs = list(pairwise(lead))[-_LEAD_WORDS:]
        return sum(shared[pair] - 1 for pair in pairs) / (len(pairs) + 2)

    worded = (lead for lead in leads if stems_of(" ".join(lead[-_LEAD_WORDS:])))
    best = dict.fromkeys(map(" ".join, sorted(worded, key=typicality, reverse=True)))
    for word, lead in product(asking, islice(best, _MOST_LEADS)):
        yield f"{' '.join(lead.split()[-_LEAD_WORDS:])} {word}?".capitalize()
        if stated := _STATEMENT.fullmatch(lead):
            rest = " ".join(stated[3].split()[-_LEAD_WORDS:])
            yield f"{word} {stated[2]} {stated[1]} {rest}?".capitalize()


def _common(words: list[str], stems: Container[str]) -> list[str]:
    """A word that goes takes with it the small words that lead up to it, as in "as of the"."""
    kept: list[str] = []
    for word in words:
        if all(stem in stems for stem in stems_of(word)):
            kept.append(word)
        else:
            while kept and kept[-1] in _JOINTS:
                kept.pop()
    return kept
