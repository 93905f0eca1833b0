"""Which glyphs are struck out, raised, lowered, or marks of footnotes."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import groupby

from parl.corpus.formats.inline import Style
from parl.corpus.formats.layout.phrases import Line, Phrase, Word, written_lines
from parl.corpus.formats.layout.rules import Rule
from parl.corpus.formats.layout.shapes import Box, Glyph

_LARGEST_TYPE = 72
_SMALLER = 0.92
_SHORT = 3
_NOTE_START = re.compile(r"(\d{1,3}|[a-z])[.)]?")
_TAKES_POWERS = re.compile(r"(?:.*[^\d.,])?10|(?:.*[\W\d])?(?:[kcdmµμn]?m|ft|in|yd|mi|[^\W\d])")


def strike(words: list[Word], rules: list[Rule], struck: Iterable[Box]) -> list[Rule]:
    """Marks what is struck out, and gives the other rules."""
    ordered = sorted(words, key=lambda word: word.base)
    bases = [word.base for word in ordered]
    reach = min(max((word.size for word in words), default=0), _LARGEST_TYPE) / 2

    def near(top: float, bottom: float) -> list[Word]:
        return ordered[bisect_left(bases, top) : bisect_left(bases, bottom + reach)]

    def under(own: Iterable[Word], x0: float, x1: float) -> list[Glyph]:
        glyphs = (glyph for word in own if word.x1 > x0 and word.x0 < x1 for glyph in word.glyphs)
        return [glyph for glyph in glyphs if x0 < (glyph.x0 + glyph.x1) / 2 < x1]

    others, glyphs = [], []
    for box in struck:
        own = (word for word in near(box.top, box.bottom) if box.top < word.centre[1] < box.bottom)
        glyphs += under(own, box.x0, box.x1)
    for rule in rules:
        close = near(rule.at, rule.at)
        own = (word for word in close if 0.14 < (word.base - rule.at) / word.size < 0.5)
        crossed = under(own, rule.start, rule.end)
        length = max(g.x1 for g in crossed) - min(g.x0 for g in crossed) if crossed else 0
        # A line that runs far past the text, as in a chart, only happens to cross it.
        if length > 0.6 * (rule.end - rule.start):
            glyphs += crossed
        else:
            others.append(rule)
    for glyph in glyphs:
        glyph.style = Style.STRUCK
    return others


def shift(phrases: list[Phrase], body_size: float) -> None:
    """Marks what is raised or lowered."""
    raised = [found for phrase in phrases for found in _shift(phrase)]
    if not raised:
        return
    lines = written_lines(phrases)
    notes = {mark: line[0].base for line in lines if (mark := _note(line, body_size))}
    for before, glyphs in raised:
        marks = "".join(glyph.text for glyph in glyphs).strip("()").split(",")
        has_note = all(notes.get(mark, glyphs[0].base) > glyphs[0].base for mark in marks)
        if has_note and not _TAKES_POWERS.fullmatch(before):
            for glyph in glyphs:
                glyph.style = Style.NOTE_MARK


def _shift(phrase: Phrase) -> Iterator[tuple[str, list[Glyph]]]:
    """Gives each raised run, with the letters before it."""
    glyphs = [glyph for word in phrase.words for glyph in word.glyphs]
    if all(glyph.base == phrase.base for glyph in glyphs):
        return
    letters = [glyph for glyph in glyphs if glyph.text.isalnum()] or glyphs
    size = max(glyph.size for glyph in letters)
    last = next(glyph for glyph in letters if glyph.size > _SMALLER * size)
    for word in phrase.words:
        styles = []
        for glyph in word.glyphs:
            rise, is_small = (last.base - glyph.base) / size, glyph.size < _SMALLER * size
            if glyph.style is Style.STRUCK:
                styles.append(Style.STRUCK)
            elif rise > (0.15 if is_small else 0.24) and (is_small or glyph.text.isdigit()):
                styles.append(Style.RAISED)
            elif rise < -(0.07 if is_small else 0.14) and (is_small or glyph.text.isdigit()):
                styles.append(Style.LOWERED)
            else:
                styles.append(Style.PLAIN)
                last = glyph if glyph.text.isalnum() and not is_small else last
        # A whole word in smaller type is only centred on the line.
        if Style.PLAIN not in styles and len(styles) > _SHORT and word.letters.isalpha():
            continue
        for glyph, style in zip(word.glyphs, styles, strict=True):
            glyph.style = style
        before = ""
        for style, group in groupby(word.glyphs, lambda glyph: glyph.style):
            run = list(group)
            if style is Style.RAISED:
                yield before, run
            before += "".join(glyph.text for glyph in run)


def _note(line: Line, body_size: float) -> str:
    """The mark with which this line starts a footnote, if it does."""
    first = line[0].words[0]
    mark = [glyph for glyph in first.glyphs[:_SHORT] if glyph.style is Style.RAISED]
    if mark and mark[0] is first.glyphs[0]:
        for glyph in mark:
            glyph.style = Style.NOTE_MARK
        return "".join(glyph.text for glyph in mark).strip("()")
    found = _NOTE_START.fullmatch(first.letters)
    is_long = sum(len(phrase.words) for phrase in line) > 2
    return found[1] if found and is_long and first.size < _SMALLER * body_size else ""
