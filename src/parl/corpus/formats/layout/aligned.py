"""Tables without upright rules, whose columns are told by the text's alignment."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from parl.corpus.formats.layout import scripts
from parl.corpus.formats.layout.phrases import Line, Phrase, cell_text
from parl.corpus.formats.layout.rows import Backdrop, Places, covered, header_rows, rows_of
from parl.corpus.formats.layout.shapes import Box, Cells, Span, overlap
from parl.corpus.formats.tables import Grid, Merge, is_wording

_HEADER_LINES = 4
_TOTAL = re.compile(r"(?i)(?:sub-?|grand |zwischen)?(?:total|summe?\b|sum\b|gesamt)")


def are_alike(columns: Sequence[Span], others: Sequence[Span]) -> bool:
    return len(columns) == len(others) and all(
        covered(column, others) == [at]
        or overlap(column, others[at]) > 0.8 * (column[1] - column[0])
        for at, column in enumerate(columns)
    )


def columns_of(lines: list[Line]) -> list[Span]:
    """The most usual lines set them, so that a cell over several columns joins none."""
    counts = Counter(len(line) for line in lines if len(line) > 1)
    usual = max(counts, key=lambda count: (counts[count] * count, count))
    start = _leaf_line(lines)
    columns: list[Span] = []
    for line in sorted(lines[start:], key=lambda line: (len(line) != usual, -len(line))):
        hits = [covered(phrase.span, columns) for phrase in line]
        for at in {own[0] for own in hits if len(own) == 1}:
            spans = [p.span for p, own in zip(line, hits, strict=True) if own == [at]]
            if len(line) > 1 or at == len(columns) - 1:
                columns[at] = min(columns[at][0], spans[0][0]), max(columns[at][1], spans[-1][1])
        columns = sorted(columns + [p.span for p, own in zip(line, hits, strict=True) if not own])
    at = 0
    while at < len(columns) - 1:
        if _are_one(lines[start:], columns, at):
            columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
        else:
            at += 1
    outer = [phrase.span for line in lines[:start] for phrase in line]
    columns += [span for span in outer if span[0] > columns[-1][1]][:1]
    return [span for span in outer if span[1] < columns[0][0]][:1] + columns


def _are_one(lines: list[Line], columns: list[Span], at: int) -> bool:
    """Whether this column and the next are one, as when a heading is aligned unlike its values."""
    users: list[list[int]] = [[], []]
    is_bridged = False
    for number, line in enumerate(lines):
        hits = [own for phrase in line if (own := covered(phrase.span, columns[at : at + 2]))]
        if [0] in hits and [1] in hits:
            return False
        is_bridged |= [0, 1] in hits and len(line) > 1
        for side in {side for own in hits for side in own}:
            users[side].append(number)
    return is_bridged or [0] in users


def _leaf_line(lines: list[Line]) -> int:
    """The first line that has no heading over several columns."""
    top = lines[:_HEADER_LINES]
    widest = [phrase.span for phrase in max(top, key=len)]
    for at, line in enumerate(top):
        below = top[at + 1] if at + 1 < len(top) else line
        # Subheadings leave the first column to the line above them.
        is_over_more = len(below) > 1 and below[0].x0 > widest[0][1] and not at
        is_under = at > 0 and len(line) > 1 and line[0].x0 > widest[0][1]
        if is_under or (len(line) >= len(widest) and not is_over_more):
            return at
        if len(line) > 1 and any(not is_wording(phrase.text) for phrase in line + below):
            return at
    return 0


def cells_of(lines: list[Line], columns: list[Span], backdrop: Backdrop) -> Cells:
    places = _places(lines, columns, backdrop)
    whole = columns[0][0], columns[-1][1]
    cuts = [backdrop.cuts_between(upper, lower, whole) for upper, lower in pairwise(lines)]
    crossed = [{at for cut in own for at in _crossed(cut.span, columns)} for own in cuts]
    is_leftwards = scripts.runs_leftwards(phrase.text for phrase in places)
    are_cut = [len(own) >= min(2, len(columns) - 1) > 0 for own in crossed]
    rows = rows_of(lines, places, are_cut, len(columns) - 1 if is_leftwards else 0)
    grid = Grid([], marked=header_rows(rows, backdrop))
    for number, row in enumerate(rows):
        cells: dict[range, list[Phrase]] = defaultdict(list)
        for phrase in row:
            cells[places[phrase]].append(phrase)
        texts = [""] * len(columns)
        for own in sorted(cells, key=len, reverse=True):
            # In one row with the headings under it, a wide heading is said in each of them.
            is_shared = any(other != own and other[0] in own for other in cells)
            for at in own if is_shared else own[:1]:
                texts[at] = f"{texts[at]}\n{cell_text(cells[own])}".strip()
            if len(own) > 1 and not is_shared:
                grid.merges.append(Merge(range(number, number + 1), own))
        grid.rows.append(texts)
    line_of = {phrase: at for at, line in enumerate(lines) for phrase in line}
    under = [crossed[max(map(line_of.__getitem__, row))] for row in rows[:-1]]
    full = [at for at, own in enumerate(under) if len(own) == len(columns)]
    if full and full[0] < _HEADER_LINES - 1 and len(full) < len(under) / 2 + 0.5:
        is_worded = all(is_wording(text) for row in grid.rows[: full[0] + 1] for text in row)
        grid.marked = grid.marked or set(range(full[0] + 1 if is_worded else 0))
    for at, (row, below) in enumerate(pairwise(rows)):  # a group's name, over the rows of the group
        if at and len(row) == 1 and row[0].is_bold > below[0].is_bold and not places[row[0]][0]:
            grid.merges.append(Merge(range(at, at + 1), range(len(columns))))
    grid.merges += _merges_down(grid, under, rows, places)
    corners = (point for p in places for point in ((p.x0, p.box.top), (p.x1, p.box.bottom)))
    return Cells(grid, columns, Box.around(corners), min(phrase.order for phrase in places))


def _crossed(span: Span, columns: Sequence[Span]) -> list[int]:
    return [at for at, (x0, x1) in enumerate(columns) if span[0] <= (x0 + x1) / 2 <= span[1]]


def _places(lines: list[Line], columns: list[Span], backdrop: Backdrop) -> Places:
    places = {}
    for phrase in (phrase for line in lines for phrase in line):
        overlaps = [overlap(phrase.span, column) for column in columns]
        own = covered(phrase.span, columns) or [overlaps.index(max(overlaps))]
        places[phrase] = range(own[0], own[-1] + 1)
    leaf = _leaf_line(lines)
    names = Counter(phrase.text for phrase in lines[leaf])
    for number, line in enumerate(lines[:leaf]):
        for phrase in line:
            others = {at for own in line if own is not phrase for at in places[own]} | {0}
            cuts = backdrop.cuts_between(line, lines[leaf], phrase.span)
            ruled = [own for cut in cuts if (own := _crossed(cut.span, columns))]
            if ruled and others.isdisjoint(ruled[0]):
                places[phrase] = range(ruled[0][0], ruled[0][-1] + 1)
            elif number == 0 or places[phrase][0]:
                repeats = max(names.values()) > 1
                places[phrase] = _centred(phrase, places[phrase], columns, others, repeats)
    return places


def _centred(
    phrase: Phrase, own: range, columns: list[Span], taken: set[int], repeats: bool
) -> range:
    """The columns over which a heading stands in the middle."""
    x0, x1 = columns[own[0]]
    if own[0] in taken or (len(own) == 1 and min(abs(phrase.x0 - x0), abs(phrase.x1 - x1)) < 1):
        return own
    start, stop = own.start, own.stop
    while start - 1 not in taken:
        start -= 1
    while stop < len(columns) and stop not in taken:
        stop += 1

    def error(option: range) -> float:
        middle = (columns[option[0]][0] + columns[option[-1]][1]) / 2
        return abs(middle - phrase.box.centre[0]) - (phrase.size if repeats and option[1:] else 0)

    ends = range(own.stop, stop + 1)
    options = [range(first, end) for first in range(own.start, start - 1, -1) for end in ends]
    least = min(map(error, options))
    return min((option for option in options if error(option) < least + phrase.size / 2), key=len)


def _merges_down(
    grid: Grid, under: list[set[int]], rows: list[Line], places: Places
) -> Iterator[Merge]:
    """`under` has the columns in which a rule runs under each row but the last."""
    width = len(grid.rows[0])
    across = {(merge.rows[0], at) for merge in grid.merges for at in merge.columns}
    full = [at + 1 for at, own in enumerate(under) if len(own) == width]
    bands = list(pairwise([*full, len(rows)]))
    totals = [any(map(_TOTAL.match, row)) for row in grid.rows[1:]]
    for column in range(width):
        filled = [bool(row[column]) or (at, column) in across for at, row in enumerate(grid.rows)]
        # A rule stops short of the cell, or rules part groups that are each named once.
        # But a short rule over a total, or one that leaves out the last column, joins nothing.
        is_open = [
            2 * len(own) > width and width - 1 in own and column not in own and not is_total
            for own, is_total in zip(under, totals, strict=True)
        ]
        are_groups = len(bands) > 1 and all(sum(filled[a:b]) == 1 for a, b in bands)
        for start, stop in bands if are_groups and not column else ():
            is_open[start : stop - 1] = [True] * (stop - 1 - start)
        for at in range(len(under)):
            if not filled[at + 1] and _hangs(rows[at], rows[at + 1], column, places):
                sides = zip(reversed(filled[:at]), filled[at + 2 :], strict=False)
                reach = 1 + len(list(takewhile(lambda pair: not any(pair), sides)))
                for edge in range(max(at - reach, 0), min(at + reach + 1, len(under))):
                    is_open[edge] = abs(edge - at) < reach
        ends = [at + 1 for at, opened in enumerate(is_open) if not opened]
        for start, stop in pairwise([0, *ends, len(rows)]):
            named = [at for at in range(start, stop) if filled[at]]
            if stop - start > 1 and len(named) == 1 and (named[0], column) not in across:
                text, grid.rows[named[0]][column] = grid.rows[named[0]][column], ""
                grid.rows[start][column] = text
                yield Merge(range(start, stop), range(column, column + 1))


def _hangs(row: Line, below: Line, column: int, places: Places) -> bool:
    """Whether the row's text in this column stands halfway down to the next row."""
    own = [phrase.base for phrase in row if places[phrase][0] == column]
    others = [phrase.base for phrase in row if places[phrase][0] != column]
    if len(own) != 1 or not others:
        return False
    return abs(2 * own[0] - max(others) - min(phrase.base for phrase in below)) < 0.4 * row[0].size
