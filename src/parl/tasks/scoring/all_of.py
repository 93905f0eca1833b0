"""Answers of several parts that are all wanted, in any order and any words."""

from collections.abc import Sequence
from dataclasses import dataclass

from parl.tasks.scoring.terms import terms_of, without_units

# So many terms for each of the gold's, and the question's besides, leave room for whole sentences.
# Past that the score falls, or pasting all that was read would earn it.
_ROOM = 6
_TRUTH = {"true": "yes", "false": "no"}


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
    text = _line(response)
    found = [_line(part) in text for part in (*gold.names, *gold.values)]
    return {"loose_accuracy": sum(found) / len(found), "strict_accuracy": float(all(found))}


def all_of_score(response: str, gold: AllOf, question: str) -> float:
    """The share of the values that are given, each beside its own name."""
    text, values = _line(response), list(map(_line, gold.values))
    if gold.names:
        right = _paired(response, list(map(_line, gold.names)), values)
    else:
        others = [it for it in (" yes ", " no ") if values in ([" yes "], [" no "])]
        right = sum(_says_only(text, value, others) for value in values)
    room = _ROOM * len(terms_of(str(gold))) + len(terms_of(question))
    return right / len(values) * min(room / max(len(text.split()), 1), 1.0)


def _paired(response: str, names: list[str], values: list[str]) -> int:
    """A value is in its name's line; or, if that names others too, before the next name."""
    lines, rivals = list(map(_line, response.split("\n"))), set(values)
    right = 0
    for name, value in zip(names, values, strict=True):
        others = [other for other in names if other != name and other not in value]
        longer = [other for other in others if name in other]
        at = next((n for n, line in enumerate(lines) if name in _without(line, longer)), None)
        if at is None:
            continue
        onwards = f" {' '.join(''.join(lines[at:]).split())} "
        after = " " + _without(onwards, longer).partition(name)[2]
        ends = [place for other in (*others, " | ") if (place := after.find(other)) >= 0]
        after = after[: min(ends, default=len(after)) + 1]
        own = lines[at].replace(name, " ", 1)
        is_whole = any(it in own for it in rivals) and not any(it in own for it in others)
        right += _says_only(own if is_whole else after, value, rivals)
    return right


def _says_only(text: str, value: str, rivals: Sequence[str] | set[str]) -> bool:
    """Listing every candidate is no answer."""
    rest = text.replace(value, " ")
    return value in text and not any(rival in rest for rival in rivals)


def _without(text: str, names: list[str]) -> str:
    for name in names:
        text = text.replace(name, " | ")
    return text


def _line(text: str) -> str:
    """Between spaces, so that `in` finds whole terms only."""
    terms = without_units(terms_of(text.replace("|", " ").replace("'s ", " ")))
    return f" {' '.join(_TRUTH.get(term, term) for term in terms)} "
