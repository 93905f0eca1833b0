"""Scripts that run from right to left, and scripts without spaces."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import regex

from parl.corpus.formats.layout.shapes import Glyph

RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}")
_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\uff01-\uff60]"
UNSPACED = regex.compile(_UNSPACED)
_UNSPACED_BREAK = regex.compile(rf"(?<={_UNSPACED})\n(?={_UNSPACED})")
# Ligatures, Arabic letters' shapes, and the radicals that fonts give for the same Han characters.
_SHAPES = re.compile("[\ufb00-\ufdfb\ufe70-\ufefc\u2f00-\u2fd5]+")
# These match a letter for each glyph's class: Right, Left, Number, Separator, Minus, Tail or Other.
_NUMBER = r"T*N+(?:[SM]N+)*T*"
_LEFT_RUN = re.compile(
    rf"(?:{_NUMBER}[SM]?)?L(?:[^R]*[LN])?T*|(?:(?<![^ ])M)?{_NUMBER}"  # words, or a number alone
)
_RIGHT_RUN = re.compile(r"R(?:[^L]*R)?")
_CLASSES = {"R": "R", "AL": "R", "L": "L", "EN": "N", "AN": "N", "CS": "S", "ES": "M", "ET": "T"}
_OPENING, _CLOSING = "([{", ")]}"
_MIRRORED = str.maketrans(_OPENING + _CLOSING, _CLOSING + _OPENING)


def plain_letters(text: str) -> str:
    if text.isascii():
        return text
    text = _SHAPES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", text)


def without_unspaced_breaks(text: str) -> str:
    return text if text.isascii() else str(_UNSPACED_BREAK.sub("", text))


def runs_leftwards(texts: Iterable[str]) -> bool:
    text = "".join(texts)
    count = 0 if text.isascii() else len(RIGHT_TO_LEFT.findall(text))
    return count > 0 and count >= len(_LEFT_TO_RIGHT.findall(text))


def in_reading_order(glyphs: list[Glyph], is_page_leftwards: bool) -> list[Glyph]:
    """Undoes Unicode's bidirectional algorithm, for a line's glyphs from left to right."""
    glyphs = _with_marks(glyphs)
    classes = "".join(map(_class, glyphs))
    letters = re.sub("[^RL]", "", classes)
    is_leftwards = letters[:1] == "R" if letters[:1] == letters[-1:] else is_page_leftwards
    runs = [run.span() for run in _RIGHT_RUN.finditer(classes)]
    for start, end in [(0, len(glyphs))] if is_leftwards else runs:
        part = glyphs[start:end]
        for found in _LEFT_RUN.finditer(classes[start:end]):
            first, last = _with_brackets(part, *found.span())
            part[first:last] = part[first:last][::-1]
        glyphs[start:end] = part[::-1]
    return _with_brackets_facing(glyphs)


def _class(glyph: Glyph) -> str:
    first = glyph.text[0]
    return _CLASSES.get(unicodedata.bidirectional(first), " " if first.isspace() else "O")


def _with_marks(glyphs: list[Glyph]) -> list[Glyph]:
    """A vowel sign is drawn before or after its letter, and is read after it."""
    letters = [replace(glyph) for glyph in glyphs if not unicodedata.combining(glyph.text[0])]
    for mark in glyphs if letters else ():
        if unicodedata.combining(mark.text[0]):
            x = (mark.x0 + mark.x1) / 2 + 0.05 * mark.size
            min(letters, key=lambda glyph: max(glyph.x0 - x, x - glyph.x1)).text += mark.text
    return letters


def _with_brackets(glyphs: list[Glyph], start: int, end: int) -> tuple[int, int]:
    """A run such as "Acme (UK" takes its closing bracket along."""
    text = "".join(glyph.text for glyph in glyphs[start:end])
    is_open = sum(map(text.count, _OPENING)) > sum(map(text.count, _CLOSING))
    return start, end + (is_open and end < len(glyphs) and glyphs[end].text in _CLOSING)


def _with_brackets_facing(glyphs: list[Glyph]) -> list[Glyph]:
    """Some files name a mirrored bracket by its look, and others by its meaning."""
    for at, glyph in enumerate(glyphs):
        before = glyphs[at - 1].text if at else " "
        after = glyphs[at + 1].text if at + 1 < len(glyphs) else " "
        opens = before.isspace() and after[0].isalnum()
        closes = not before.isspace() and not after[0].isalnum()
        if glyph.text in (_CLOSING if opens else _OPENING if closes and after != ")" else ""):
            glyph.text = glyph.text.translate(_MIRRORED)
    return glyphs
