"""Words that were split at the end of a line."""

import re
from collections.abc import Iterable
from functools import cache

from spellchecker import SpellChecker

_LETTERS = r"[^\W\d_]"
_BROKEN = re.compile(r"(?<!\w)(\w+)[-\u2010]\n(?=(\w+))")
_SOFT = re.compile("\xad\n?")
# After "pre-" in "pre- and post-war", the space is meant.
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw", "och", "og"}
_SAMPLE, _LONG_WORD = 2000, 4


class Hyphens:
    """The document's own spelling decides, then an English word list."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._words: dict[str, None] = {}
        self._compounds: set[tuple[str, str]] = set()
        self._is_english: bool | None = None
        for text in map(str.lower, texts):
            whole = re.sub(r"(?<!\w)\w+-\n\w+", " ", text) if "-\n" in text else text
            self._words.update(dict.fromkeys(re.findall(rf"{_LETTERS}+", whole)))
            self._compounds.update(re.findall(r"(?<!\w)(\w+)-(?=(\w+))", text))

    def mended(self, text: str) -> str:
        return _BROKEN.sub(self._joint, _SOFT.sub("", text).replace("\u2010", "-"))

    def _joint(self, found: re.Match[str]) -> str:
        head, tail = found[1], found[2]
        is_one_case = tail.islower() or (head + tail).isupper()
        if (head + tail).isalpha() and is_one_case:
            is_in_compound = found.string[found.start() - 1 : found.start()] in ("-", "/", ".", "@")
            if self._is_one_word(head.lower(), tail.lower(), is_in_compound or tail.isupper()):
                return head
        return f"{head}- " if tail in _CONJUNCTIONS else f"{head}-"

    def _is_one_word(self, head: str, tail: str, needs_proof: bool) -> bool:
        if (head, tail) in self._compounds:
            return False
        if head + tail in self._words or min(len(head), len(tail)) < 2:
            return head + tail in self._words
        english = _english()
        if head + tail in english:
            return True
        if needs_proof or tail in _CONJUNCTIONS:
            return False
        if self._is_english is None:
            sample = [word for word in self._words if len(word) >= _LONG_WORD][:_SAMPLE]
            self._is_english = 2 * len(english.known(sample)) >= len(sample)
        if not self._is_english:
            return True
        is_word = [part in english or part in self._words for part in (head, tail)]
        return not (is_word[1] and tail != "ing" and (is_word[0] or len(tail) >= _LONG_WORD))


@cache
def _english() -> SpellChecker:
    return SpellChecker("en")
