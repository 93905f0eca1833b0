"""Exact match and token F1, after SQuAD's normalisation. The best gold answer counts."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from string import punctuation

from parl.tasks.scoring.cells import normalise

_ARTICLES = ("a", "an", "the")


def exact_match(response: str, golds: Sequence[str]) -> float:
    return float(any(_words(response) == _words(gold) for gold in golds))


def token_f1(response: str, golds: Sequence[str]) -> float:
    words = _words(response)
    return max(_f1(words, _words(gold)) for gold in golds)


def _f1(words: list[str], gold: list[str]) -> float:
    # As in HotpotQA; otherwise "yes no" would earn two thirds on every such question.
    if gold in (["yes"], ["no"]) or words in (["yes"], ["no"]):
        return float(words == gold)
    shared = (Counter(words) & Counter(gold)).total()
    return 2 * shared / (len(words) + len(gold)) if shared else 0.0


def _words(text: str) -> list[str]:
    """Without punctuation and articles, unless that is all there is: "A" is not an empty answer."""
    plain = normalise(text)
    words = "".join(char for char in plain if not _is_punctuation(char)).split()
    return [word for word in words if word not in _ARTICLES] or words or plain.split()


def _is_punctuation(char: str) -> bool:
    return char in punctuation or unicodedata.category(char).startswith("P")
