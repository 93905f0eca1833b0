"""Users' and models' text, with nothing in it that a terminal would obey."""

import re

# Control characters, halves of a character, and the overrides that reverse a line.
_OBEYED = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202d\u202e]")
_BREAKS_A_LINE = re.compile("[\t\n\u2028\u2029]")


def printable(text: str) -> str:
    """On one line."""
    return _BREAKS_A_LINE.sub(" ", _OBEYED.sub(" ", text))


def printable_lines(text: str) -> str:
    """Tabs stay, and so do the joiners that Persian and emoji are spelled with."""
    return _OBEYED.sub(" ", text.replace("\r\n", "\n"))
