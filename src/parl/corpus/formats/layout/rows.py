"""Which lines of a table make one row, and which rows are set apart as its header."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from parl.corpus.formats.layout.phrases import Line, Phrase
from parl.corpus.formats.layout.rules import Rule, between
from parl.corpus.formats.layout.shapes import Box, Span, overlap
from parl.corpus.formats.tables import is_wording

_MOST_HEADER_ROWS = 3
_CODE = re.compile(r"(?<!\d)(?!(?:19|20)\d\d\b|000\b)\d{4}|\d[.,]\d\d\b")
Places = dict[Phrase, range]  # the columns of each


class Backdrop(NamedTuple):
    """What is drawn around the text. Cuts are level rules and the level edges of shades."""

    cuts: list[Rule]
    shades: list[Box]

    def is_shaded(self, phrase: Phrase) -> bool:
        return any(shade.holds(*phrase.box.centre) for shade in self.shades)

    def cuts_between(self, upper: Line, lower: Line, span: Span) -> list[Rule]:
        top = max(phrase.base for phrase in upper)
        bottom = min(phrase.base - 0.5 * phrase.size for phrase in lower)
        cuts = between(self.cuts, top, bottom)
        return [cut for cut in cuts if overlap(cut.span, span) > 0 and not _underlines(cut, upper)]


def _underlines(rule: Rule, line: Line) -> bool:
    return any(
        phrase.x0 - 1 < rule.start and rule.end < phrase.x1 + 1 + phrase.size / 3
        for phrase in line
        if rule.at - phrase.base < 0.3 * phrase.size
    )


def covered(span: Span, columns: Sequence[Span]) -> list[int]:
    return [at for at, column in enumerate(columns) if overlap(span, column) > 0.5]


def are_bound(lines: Sequence[Line]) -> list[bool]:
    """For each break between lines, whether the writing goes back up across it."""
    orders = [[phrase.order for phrase in line if not phrase.field] for line in lines]
    latest = accumulate((max(own, default=-1) for own in orders), max)
    earliest = list(accumulate((min(own, default=1e9) for own in reversed(orders)), min))[::-1]
    return [above > below for above, below in zip(latest, earliest[1:], strict=False)]


def rows_of(lines: list[Line], places: Places, are_cut: list[bool], first: int) -> list[Line]:
    """`are_cut` has an entry for each break between lines, and `first` is the naming column."""
    bound = are_bound(lines)
    bound = [False] * len(bound) if all(bound) else bound  # it was written column by column
    width = max(own.stop for own in places.values())
    pitches = [lower[0].base - upper[0].base for upper, lower in pairwise(lines)]

    def is_named(line: Line) -> bool:
        return any(first in places[phrase] for phrase in line)

    def clash(row: Line, line: Line) -> bool:
        """Two amounts, or two labels, are never one cell."""
        taken = {places[phrase] for phrase in row if _is_whole(phrase)}
        return any(_is_whole(phrase) and places[phrase] in taken for phrase in line)

    # First, lines that overlap or whose cells were written across them.
    groups, starts = [list(lines[0])], [0]
    for at, line in enumerate(lines[1:]):
        is_one = bound[at] or pitches[at] < 0.8 * line[0].size
        if is_one and not are_cut[at] and not clash(groups[-1], line):
            groups[-1] += line
        else:
            groups.append(list(line))
            starts.append(at)
    full = [at for at, own in zip(starts[1:], groups[1:], strict=True) if len(own) > 1]
    row_pitch = sorted(pitches[at] for at in full)[len(full) * 3 // 4] if full else 0
    is_ruled = sum(are_cut) >= max(2, 0.6 * len(full))
    rows = groups[:1]
    for at, group in zip(starts[1:], groups[1:], strict=True):
        size, count = group[0].size, len({places[phrase] for phrase in group})
        is_tight = pitches[at] < min(0.85 * row_pitch, 1.45 * size)
        goes_on = all(phrase.text[:1].islower() for phrase in group)
        if are_cut[at] or clash(rows[-1], group):
            wraps = False
        elif count == 1 and not is_named(group):
            wraps = not group[0].is_amount or is_tight or is_ruled
        elif count == width:
            wraps = goes_on and (is_tight or is_ruled)
        else:
            is_close = pitches[at] < 1.45 * size and (count == 1 or not is_named(group))
            wraps = is_tight or is_ruled or (goes_on and is_close)
        if wraps:
            rows[-1] += group
        else:
            rows.append(group)
    return rows


def _is_whole(phrase: Phrase) -> bool:
    is_label = phrase.text.endswith(":") and phrase.text[:1].isupper() and len(phrase.words) < 5
    return phrase.is_amount or is_label or phrase.field is not None


def header_rows(rows: Sequence[Line], backdrop: Backdrop) -> set[int]:
    """Rows wholly in bold, or the top rows if only they are shaded."""
    bold = {at for at, row in enumerate(rows) if row and all(phrase.is_bold for phrase in row)}
    top = [(at, row) for at, row in enumerate(rows) if row][: _MOST_HEADER_ROWS + 2]
    if len(top) > 1 and len(top[0][1]) == 2 and _CODE.search(top[0][1][1].text):
        return set()  # such as an invoice's number, which is only stressed
    shaded = [all(map(backdrop.is_shaded, row)) for _, row in top]
    count = shaded.index(False) if False in shaded else 0
    is_worded = all(is_wording(phrase.text) for _, row in top[:count] for phrase in row)
    if is_worded and not bold and not any(shaded[count:]) and len(top) > 2:
        return {at for at, _ in top[:count]}
    return bold
