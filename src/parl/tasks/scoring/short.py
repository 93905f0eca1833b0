"""Exact match and token F1, after SQuAD's normalisation. The best gold answer counts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from string import punctuation

from parl.tasks.scoring.cells import normalise, plain_number

_ARTICLES = ("a", "an", "the")
_NUMBER = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,]\d+)*")
_PART_OF_A_NUMBER = re.compile(r"(?<=\d)\W(?=\d)|(?<!\w)-(?=\W?\d)")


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
    words = list(filter(None, map(_bare, plain.split())))
    return [word for word in words if word not in _ARTICLES] or words or plain.split()


def _bare(word: str) -> str:
    """A number keeps its sign and the marks between its digits, or 3.5 would equal 35."""
    word = _NUMBER.sub(lambda found: _plain(found[0]), word)
    kept = {found.start() for found in _PART_OF_A_NUMBER.finditer(word)}
    return "".join(c for place, c in enumerate(word) if place in kept or not _is_punctuation(c))


def _plain(number: str) -> str:
    return plain_number("0" + number if number.startswith(".") else number) or number


def _is_punctuation(char: str) -> bool:
    return char in punctuation or unicodedata.category(char).startswith("P")
