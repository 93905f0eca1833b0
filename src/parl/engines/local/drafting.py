"""Guesses at a turn's next tokens, copied from its own context (Saxena's prompt lookup, 2023)."""

from collections.abc import Sequence

# The lengths of ending that are looked for, and how many tokens a match of each is trusted with.
_TRUSTED = {8: 15, 4: 11, 2: 7, 1: 4}


class PromptLookup:
    """For one sequence, which may only grow."""

    def __init__(self) -> None:
        self._text = ""  # a character for each token, so that `rfind` does the search

    def draft(self, ids: Sequence[int], most: int) -> list[int]:
        """What followed the longest ending of `ids` when it last occurred."""
        self._text += "".join(map(chr, ids[len(self._text) :]))
        for length, trusted in _TRUSTED.items():
            if (at := self._text.rfind(self._text[-length:], 0, len(ids) - 1)) >= 0:
                return list(ids[at + length : at + length + min(most, trusted)])
        return []
