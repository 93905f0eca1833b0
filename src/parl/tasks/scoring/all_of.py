"""Answers of several parts that are all wanted, in any order and any words."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from parl.tasks.scoring.cells import normalise
from parl.tasks.scoring.terms import TRUTH, terms_of, without_units

Phrase = tuple[str, ...]

# So many terms for each of the gold's, and the question's besides, leave room for whole sentences.
# Past that the score falls, or pasting all that was read would earn it.
_ROOM = 6
_LIST_MARK = re.compile(r"^\W*\d{1,3}[.)] +(?=\S)")
_BETWEEN = re.compile(r"""['\u2019]s\b|(?<!\d):|:(?!\d)|[|"=\u2013—→\[\]]|,(?=\d\d?\b|\d{4})""")
_VERDICT = re.compile(r"(?:^\W*|answer is |answer: )(yes|no|true|false)\W*?(?:[,.!;:-]|$)")


@dataclass(frozen=True)
class AllOf:
    """`names`, if given, say whose each value is."""

    values: Sequence[str]
    names: Sequence[str] = ()

    @property
    def written(self) -> list[str] | dict[str, str]:
        return dict(zip(self.names, self.values, strict=True)) if self.names else list(self.values)

    def __str__(self) -> str:
        named = [f"{name}: {value}" for name, value in zip(self.names, self.values, strict=False)]
        return "; ".join(named or self.values)


def all_of_measures(response: str, gold: AllOf) -> dict[str, float]:
    """FanOutQA's two figures, which count names too, wherever they stand."""
    text = f" {' '.join(term for line in response.splitlines() for term in _terms(line))} "
    found = [f" {' '.join(_phrase(part))} " in text for part in (*gold.names, *gold.values)]
    return {"loose_accuracy": sum(found) / len(found), "strict_accuracy": float(all(found))}


def all_of_score(response: str, gold: AllOf, question: str) -> float:
    """The share of the values that are given, each beside its own name."""
    names, values = (list(map(_phrase, parts)) for parts in (gold.names, gold.values))
    if not names and values in ([("yes",)], [("no",)]):
        verdicts = {TRUTH.get(word, word) for word in _VERDICT.findall(normalise(response))}
        return float(verdicts == set(values[0]))
    lines = [_terms(_LIST_MARK.sub("", line)) for line in response.splitlines()]
    mentions = _mentions(lines, {*names, *values})
    if names:
        given = _by_name(mentions, set(names), set(values))
        right = sum(given[name] == {value} for name, value in zip(names, values, strict=True))
    else:
        mentioned = {phrase for line in mentions for phrase in line}
        right = sum(value in mentioned for value in values)
    terms, known = [term for line in lines for term in line], _terms(f"{gold} {question}")
    room = _ROOM * sum(map(len, names + values)) + len(terms_of(question))
    guesses = terms.count("or") - _terms(str(gold)).count("or")
    if all(value[0][0].isdigit() for value in values):
        guesses += len({term for term in terms if term[0].isdigit()} - set(known))
    count = len(values)
    return right / count * min(room / max(len(terms), 1), 2 * count / max(count + guesses, 1), 1.0)


def _mentions(lines: list[Phrase], phrases: Collection[Phrase]) -> list[list[Phrase]]:
    """The gold's phrases in each line, in order. "New York" is no mention of "York"."""
    lengths = sorted(set(map(len, phrases)), reverse=True)
    found: list[list[Phrase]] = []
    for line in lines:
        own, at = [], 0
        while at < len(line):
            starts = (line[at : at + length] for length in lengths)
            phrase = next(filter(phrases.__contains__, starts), ())
            own += [phrase] * bool(phrase)
            at += len(phrase) or 1
        found += [own] * bool(own)
    return found


def _by_name(
    mentions: list[list[Phrase]], names: set[Phrase], values: set[Phrase]
) -> dict[Phrase, set[Phrase]]:
    """A value belongs to the name before it, or after it in a line that starts with a value."""
    given: dict[Phrase, set[Phrase]] = defaultdict(set)
    above: list[Phrase] = []  # the names of the last line, if it gave no values
    for line in mentions:
        if len(above) == len(line) > 1 and values.issuperset(line):  # names as a table's header
            for name, value in zip(above, line, strict=True):
                given[name].add(value)
            continue
        is_reversed = line[0] not in names and not names.isdisjoint(line)
        current, is_open = (above[-1], False) if above else ((), False)
        for phrase in reversed(line) if is_reversed else line:
            if phrase in names and not (is_open and phrase in values):
                current, is_open = phrase, True
            else:
                given[current].add(phrase)
                is_open = False
        above = line if names.issuperset(line) else []
    return given


def _phrase(text: str) -> Phrase:
    terms = _terms(text) or (text,)
    return terms[1:] if terms[0] == "the" and terms[1:] else terms


def _terms(text: str) -> Phrase:
    terms = without_units(terms_of(_BETWEEN.sub(" ", text), with_articles=True))
    return tuple(TRUTH.get(term, term) for term in terms)
