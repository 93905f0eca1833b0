"""Glyphs as words, and words as phrases: what stands together on a line, without a wide gap."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import TypeVar

from parl.corpus.formats.inline import Run, Style, text_of
from parl.corpus.formats.layout import scripts
from parl.corpus.formats.layout.shapes import Box, Field, Glyph, Span, runs_of
from parl.corpus.formats.tables import is_wording

# Gaps, in letter sizes. Where spaces are written out, even a small gap without one means something.
_SPACE, _WIDE_GAP = 0.15, 0.8
_SPACED_OUT_LETTERS = 3
_LEADS_ON = re.compile(r"[•◦▪▫■□●○‣·∙➢►$€£¥]")  # a bullet, or a currency set apart from its amount
_ACCENTS = {
    sign: unicodedata.normalize("NFKD", sign)[1] for sign in "\xb4\xa8\xb8\u02dc\u02d8\u02da\u02dd"
} | {"`": "\u0300", "\u02c6": "\u0302", "\u02c7": "\u030c"}


@dataclass(slots=True, eq=False)
class Word:
    glyphs: list[Glyph]
    x0: float
    x1: float
    base: float
    size: float
    order: float
    space: float = 0  # the width of the space that was written after it

    @property
    def letters(self) -> str:
        return "".join([glyph.text for glyph in self.glyphs])

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, self.base - 0.3 * self.size


@dataclass(eq=False)
class Phrase:
    words: list[Word]
    x0: float
    x1: float
    base: float
    size: float
    order: float
    is_page_leftwards: bool = False
    field: Field | None = None
    is_alone: bool = False

    @classmethod
    def of(cls, words: list[Word], is_page_leftwards: bool) -> "Phrase":
        main = max(words, key=lambda word: word.size)
        x1, order = max(word.x1 for word in words), min(word.order for word in words)
        return cls(words, words[0].x0, x1, main.base, main.size, order, is_page_leftwards)

    @classmethod
    def placed(cls, text: str, box: Box, size: float, order: float) -> "Phrase":
        """For text that is already in reading order."""
        phrase = cls([], box.x0, box.x1, box.centre[1] + 0.3 * size, size, order)
        phrase.text = text
        return phrase

    @cached_property
    def text(self) -> str:
        return written(self.words, self.is_page_leftwards)

    @cached_property
    def is_amount(self) -> bool:
        return bool(self.text) and not (is_wording(self.text) and not self.text.isdigit())

    @property
    def is_bold(self) -> bool:
        return bool(self.words) and all(self.words[at].glyphs[0].is_bold for at in (0, -1))

    @property
    def span(self) -> Span:
        return self.x0, self.x1

    @property
    def box(self) -> Box:
        return Box(self.x0, self.base - 0.8 * self.size, self.x1, self.base + 0.2 * self.size)


Line = list[Phrase]
Item = TypeVar("Item", Word, Phrase)


def words_of(glyphs: Iterable[Glyph]) -> list[Word]:
    words: list[Word] = []
    last: Word | None = None
    for glyph in _without_overprints(glyphs):
        size = max(glyph.size, last.size) if last else 0
        is_level = last is not None and _is_level(glyph, last.base, last.size)
        gap = glyph.x0 - last.x1 if last else 0
        if glyph.text.isspace():
            if last and is_level and not last.space and abs(gap) < _WIDE_GAP * size:
                last.space = max(glyph.x1 - last.x1, 0.01)
        elif last and is_level and not last.space and _continues(last, glyph, gap / size):
            _append(last, glyph)
        else:
            last = Word([glyph], glyph.x0, glyph.x1, glyph.base, glyph.size, len(words))
            words.append(last)
    return list(_without_tracking(words))


def _is_level(item: Glyph | Word | Phrase, base: float, size: float) -> bool:
    """Smaller type may be raised or lowered further."""
    larger, smaller = (size, item.size) if size > item.size else (item.size, size)
    return abs(item.base - base) < larger * (0.62 if smaller < 0.92 * larger else 0.5)


def _without_tracking(words: list[Word]) -> Iterator[Word]:
    """A word may be spaced out, as headings are."""
    for first, *rest in runs_of(words, _is_next_letter):
        if len(rest) >= _SPACED_OUT_LETTERS:
            first.glyphs += (word.glyphs[0] for word in rest)
            first.x1, first.space, rest = rest[-1].x1, rest[-1].space, []
        yield from (first, *rest)


def _is_next_letter(run: list[Word], word: Word) -> bool:
    last = run[-1]
    return (
        len(word.glyphs) == len(last.glyphs) == 1
        and (last.letters + word.letters).isalpha()
        and (last.base, last.size, last.space) == (word.base, word.size, 0)
        and 0 < word.x0 - last.x1 < 0.4 * word.size
    )


def _without_overprints(glyphs: Iterable[Glyph]) -> Iterator[Glyph]:
    """Bold type is sometimes made by printing twice, a little apart."""
    seen: dict[tuple[str, int, int], Glyph] = {}
    for glyph in glyphs:
        text, column, row = glyph.text, int(glyph.x0 // 2), int(glyph.base // 2)
        across, down = 1 if glyph.x0 % 2 > 1 else -1, 1 if glyph.base % 2 > 1 else -1
        twin = seen.get((text, column, row)) or seen.get((text, column + across, row))
        twin = twin or seen.get((text, column, row + down))
        twin = twin or seen.get((text, column + across, row + down))
        is_level = twin and abs(twin.base - glyph.base) < 0.15 * glyph.size
        if twin and is_level and abs(twin.x0 - glyph.x0) < 0.45 * (glyph.x1 - glyph.x0):
            twin.is_bold = True
        else:
            seen[text, column, row] = glyph
            yield glyph


def _continues(word: Word, glyph: Glyph, gap: float) -> bool:
    if gap > _SPACE:
        return False
    is_accent = glyph.text in _ACCENTS or word.glyphs[-1].text in _ACCENTS
    return gap > (-1 if is_accent else -0.3) or bool(unicodedata.combining(glyph.text[0]))


def _append(word: Word, glyph: Glyph) -> None:
    last = word.glyphs[-1]
    word.x1 = max(word.x1, glyph.x1)
    if glyph.size > word.size:
        word.base, word.size = glyph.base, glyph.size
    if glyph.x0 < (last.x0 + last.x1) / 2 and (last.text in _ACCENTS) != (glyph.text in _ACCENTS):
        accent, letter = (last, glyph) if last.text in _ACCENTS else (glyph, last)
        letter.text = letter.text.replace("\u0131", "i") + _ACCENTS[accent.text]
        word.glyphs[-1] = letter
    else:
        word.glyphs.append(glyph)


class Phraser:
    """Parts words into phrases by the habits of their page."""

    def __init__(self, words: Sequence[Word]) -> None:
        omitted = sum(
            not left.space
            and _SPACE < (right.x0 - left.x1) / left.size < 0.5
            and (left.glyphs[-1].text + right.glyphs[0].text).isalpha()
            for left, right in pairwise(words)
        )
        has_spaces = 4 * sum(word.space > 0 for word in words) >= omitted
        self._bare_gap = _SPACE if has_spaces else _WIDE_GAP
        starts = (right for left, right in pairwise(words) if right.x0 - left.x1 > right.size)
        self._columns = {round(word.x0, 1) for word in starts}
        self.is_leftwards = scripts.runs_leftwards(word.letters for word in words)

    def __call__(self, words: Iterable[Word]) -> list[Phrase]:
        phrases = []
        for line in written_lines(words):
            line.sort(key=lambda word: word.x0)
            runs = runs_of(line, lambda run, word: not self._parts(run[-1], word))
            phrases += [Phrase.of(run, self.is_leftwards) for run in runs]
        return sorted(phrases, key=lambda phrase: phrase.order)

    def _parts(self, left: Word, right: Word) -> bool:
        gap = (right.x0 - left.x1 - left.space) / max(left.size, right.size)
        if len(left.glyphs) == 1 and _LEADS_ON.fullmatch(left.glyphs[0].text):
            return gap > 6
        if left.glyphs[-1].text == "_" and left.letters.endswith("___"):  # a blank to write on
            return True
        if gap > 0.05 and left.glyphs[-1].text.isdigit() and round(right.x0, 1) in self._columns:
            return True  # a spreadsheet's number may end in a space, right before the next cell
        is_spaced = left.space or right.order < left.order or _is_unspaced(left, right)
        return gap < -0.5 or gap > (_WIDE_GAP if is_spaced else self._bare_gap)


def written_lines(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Those that were written one after the other on one line."""
    line: list[Item] = []
    base = size = 0.0
    for item in items:
        if line and not _is_level(item, base, size):
            yield line
            line = []
        if not line or item.size >= 0.9 * size:
            base, size = item.base, item.size
        line.append(item)
    if line:
        yield line


def level_lines(phrases: Iterable[Phrase]) -> list[Line]:
    """Those that stand side by side, whenever they were written."""
    lines = runs_of(
        sorted(phrases, key=lambda phrase: phrase.base),
        lambda line, own: own.base - line[0].base < 0.4 * min(own.size, line[0].size),
    )
    return [sorted(line, key=lambda phrase: phrase.x0) for line in lines]


def written(words: Sequence[Word], is_page_leftwards: bool) -> str:
    """The text of a line's words, which are given from left to right."""
    glyphs = list(words[0].glyphs)
    for left, right in pairwise(words):
        gap = (right.x0 - left.x1) / max(left.size, right.size)
        is_apart = abs(gap + 0.15) > 0.15 + (_WIDE_GAP if _is_unspaced(left, right) else _SPACE)
        if left.space or is_apart:
            ends = left.glyphs[-1].style, right.glyphs[0].style
            style = ends[0] if ends[0] is ends[1] is not Style.NOTE_MARK else Style.PLAIN
            glyphs.append(Glyph(" ", left.x1, left.x1, left.base, left.size, style=style))
        glyphs += right.glyphs
    letters = "".join([glyph.text for glyph in glyphs])
    if not letters.isascii() and scripts.RIGHT_TO_LEFT.search(letters):
        glyphs = scripts.in_reading_order(glyphs, is_page_leftwards)
    elif is_page_leftwards and re.fullmatch(r"[\d.,]+[-\u2212]", letters):  # its sign is first
        glyphs.insert(0, glyphs.pop())
    groups = groupby(glyphs, lambda glyph: glyph.style)
    runs = (Run("".join([glyph.text for glyph in own]), style) for style, own in groups)
    return " ".join(scripts.plain_letters(text_of(runs)).split())


def line_text(line: Line, gap: str = " ") -> str:
    line = sorted(line, key=lambda phrase: phrase.x0)
    texts = [phrase.text for phrase in line]
    has_own = any(not text.isascii() and scripts.RIGHT_TO_LEFT.search(text) for text in texts)
    is_leftwards = has_own and (line[0].is_page_leftwards or scripts.runs_leftwards(texts))
    parts = [texts[0]]
    for left, right in pairwise(line):
        parts += [gap if right.x0 - left.x1 > 2 * right.size else " ", right.text]
    return "".join(parts[::-1] if is_leftwards else parts).strip()


def cell_text(phrases: Iterable[Phrase]) -> str:
    lines = written_lines(sorted(phrases, key=lambda phrase: phrase.order))
    return "\n".join(filter(None, map(line_text, lines)))


def _is_unspaced(left: Word, right: Word) -> bool:
    ends = left.glyphs[-1].text[-1] + right.glyphs[0].text[0]
    return not ends.isascii() and all(map(scripts.UNSPACED.match, ends))
