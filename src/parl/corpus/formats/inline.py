"""A line's runs of text as a reader sees them, whichever format they came in."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

_SIGNS = "0123456789+-−=()"
_SUPERSCRIPTS = str.maketrans(_SIGNS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾")
_SUBSCRIPTS = str.maketrans(_SIGNS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
# Endings of ordinals and titles, and signs that read the same on the line.
_LEVEL = re.compile(r"st|nd|rd|th|è?me|ère|er|re|[^\w\[]+")
_SIGN_OF = {"TM": "™", "SM": "℠"}


class Style(Enum):
    PLAIN = auto()
    RAISED = auto()
    LOWERED = auto()
    NOTE_MARK = auto()
    STRUCK = auto()
    HIDDEN = auto()
    APART = auto()  # such as a field or a picture's words, which stand in a box of their own


# As Word and Excel name them.
POSITIONS = {"superscript": Style.RAISED, "subscript": Style.LOWERED}


class Run(NamedTuple):
    text: str
    style: Style = Style.PLAIN


def text_of(runs: Iterable[Run]) -> str:
    """Without what is struck out or hidden, and with nothing glued to a neighbour."""
    parts: list[str] = []
    before = Style.PLAIN
    seen = (run for run in runs if run.style is not Style.HIDDEN)
    for style, group in groupby(seen, lambda run: run.style):
        is_single = style is Style.APART
        texts = [run.text for run in group]
        for text in texts if is_single else ["".join(texts)]:
            if text := _shown(text, style):
                parts.append(_gap(parts[-1][-1] if parts else "", text[0], before, style) + text)
            before = style
    return "".join(parts)


def _shown(text: str, style: Style) -> str:
    core = text.strip()
    if style is Style.STRUCK:
        return ""
    if not core or style in (Style.PLAIN, Style.APART):
        return text
    if style is Style.NOTE_MARK or re.fullmatch(r"\[.+\]", core):
        shown = f" [{core.replace('][', ', ').strip('[]()')}]"
    elif not core.strip(_SIGNS):
        shown = core.translate(_SUPERSCRIPTS if style is Style.RAISED else _SUBSCRIPTS)
    elif core in _SIGN_OF or _LEVEL.fullmatch(core):
        shown = _SIGN_OF.get(core, core)
    else:
        shown = "^_"[style is Style.LOWERED] + (core if core.isalnum() else f"({core})")
    return text.replace(core, shown)


def _gap(last: str, first: str, before: Style, style: Style) -> str:
    if not (last.strip() and first.strip()):
        return ""
    if Style.APART in (before, style):
        return " " * (last not in "([" and first not in ".,;:!?)]")
    if before is Style.STRUCK:  # a corrected letter leaves its word whole
        return " " * (last.isalnum() and first.isalnum() and not (last + first).isalpha())
    is_shifted = before in (Style.RAISED, Style.LOWERED) and style is Style.PLAIN
    return " " * (is_shifted and last.isascii() and last.isalnum() and first.isalnum())
