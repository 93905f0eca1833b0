"""Guesses at a turn's next tokens, copied from its own context (Saxena's prompt lookup, 2023)."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

# The lengths of ending that are looked for, and how many tokens a match of each is trusted with.
_TRUSTED = {8: 15, 4: 11, 2: 7, 1: 3}
_SURE = 8
_WORDS = re.compile(r"(\w+)")
# How many of a turn's last tokens are read as words, and how many places of a word are tried.
_TAIL, _PLACES = 32, 32
_MOST_CHARACTERS = 200
# Encoded before a draft and dropped, since some tokenizers add a space to the start of a text.
_LEAD = "\0"


class PromptLookup:
    """For one sequence, which may only grow."""

    def __init__(self, by_words: "WordLookup | None" = None) -> None:
        self._by_words = by_words
        self._text = ""  # a character for each token, so that `rfind` does the search

    def draft(self, ids: Sequence[int], most: int) -> list[int]:
        """What followed the longest ending of `ids` when it last occurred."""
        self._text += "".join(map(chr, ids[len(self._text) :]))
        length, same_tokens = self._by_tokens(ids)
        same_words = self._by_words.draft(ids) if self._by_words and length < _SURE else []
        return (same_words or same_tokens)[:most]

    def _by_tokens(self, ids: Sequence[int]) -> tuple[int, list[int]]:
        for length, trusted in _TRUSTED.items():
            if (at := self._text.rfind(self._text[-length:], 0, len(ids) - 1)) >= 0:
                return length, list(ids[at + length : at + length + trusted])
        return 0, []


class WordLookup:
    """Follows a copy of the prompt's words with other marks between them, and so other tokens.

    Once `Peru; Chad; Fiji` has been written as `"Peru", "Chad",` it guesses ` "Fiji`.
    """

    def __init__(self, tokenizer: Any, prompt_ids: Sequence[int]) -> None:
        self._tokenizer, self._prompt_ids = tokenizer, prompt_ids
        self._written_gaps: dict[str, str] = {}

    def draft(self, ids: Sequence[int]) -> list[int]:
        tail = self._parts(ids[max(len(self._prompt_ids), len(ids) - _TAIL) :])
        last = len(tail) - (2 if tail[-1] else 4)  # a word at the very end may not be whole
        if last < 1 or tail[last] not in self._places:
            return []
        source = self._source

        def words_shared(at: int) -> int:
            pairs = zip(range(at, 0, -2), tail[last::-2], strict=False)
            return len(list(takewhile(lambda pair: source[pair[0]] == pair[1], pairs)))

        shared, at = max((words_shared(at), at) for at in self._places[tail[last]][-_PLACES:])
        if shared < 2:
            return []
        for back in range(2 * shared - 3, 0, -2):
            self._written_gaps[source[at - back]] = tail[last - back]
        trusted = _TRUSTED[2 if shared == 2 else _SURE]
        ahead = "".join(
            self._written_gaps.get(token, token) for token in source[at + 1 : at + 2 * trusted]
        )
        if not ahead.startswith(begun := "".join(tail[last + 1 :])):
            return []
        text = _LEAD + ahead[len(begun) :][:_MOST_CHARACTERS]
        try:
            return self._encode(text)[len(self._encode(_LEAD)) :][:trusted]
        except Exception:  # as a tokenizer of whole words raises for one that it lacks
            return []

    @cached_property
    def _source(self) -> list[str]:
        return self._parts(self._prompt_ids)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at in range(1, len(self._source), 2):
            places[self._source[at]].append(at)
        return places

    def _parts(self, ids: Sequence[int]) -> list[str]:
        """Words at the odd places, and what stands between them at the even ones."""
        return _WORDS.split(self._tokenizer.decode(list(ids)))

    def _encode(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False)
        return ids
