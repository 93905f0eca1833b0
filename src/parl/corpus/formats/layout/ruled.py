"""Tables whose cells are drawn: a cell is what no rule divides."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, product

from parl.corpus.formats.layout import aligned
from parl.corpus.formats.layout.phrases import Phrase, Phraser, Word, cell_text, level_lines
from parl.corpus.formats.layout.rows import Backdrop, header_rows
from parl.corpus.formats.layout.rules import NEAR, Rule, between
from parl.corpus.formats.layout.shapes import Box, Cells, Span, runs_of
from parl.corpus.formats.tables import Grid, Merge

_NARROWEST = 5.0
_TITLE_LINES = 3
_FEW_BANDS = 3


class Lattice:
    """Rules that touch each other, and the cells between them."""

    def __init__(self, levels: list[Rule], uprights: list[Rule]) -> None:
        self.xs, self.ys = _places(uprights, levels), _places(levels, uprights)
        self.box = Box(self.xs[0], self.ys[0], self.xs[-1], self.ys[-1])
        levels, uprights = sorted(levels), sorted(uprights)
        self._floors = [_closed(levels, y, list(pairwise(self.xs))) for y in self.ys]
        self._walls = [_closed(uprights, x, list(pairwise(self.ys))) for x in self.xs]

    def cells(self) -> dict[tuple[int, int], Merge]:
        """For each row and column, the cell that covers it."""
        rows, columns, floors, walls = self.ys[1:], self.xs[1:], self._floors, self._walls
        cells: dict[tuple[int, int], Merge] = {}
        for row, column in product(range(len(rows)), range(len(columns))):
            if (row, column) in cells:
                continue
            right, below = column + 1, row + 1
            while right < len(columns) and not walls[right][row] and (row, right) not in cells:
                right += 1
            while below < len(rows) and not any(
                floors[below][at] or (at > column and walls[at][below])
                for at in range(column, right)
            ):
                below += 1
            merge = Merge(range(row, below), range(column, right))
            cells |= dict.fromkeys(product(*merge), merge)
        return cells

    def encloses(self, cells: dict[tuple[int, int], Merge]) -> bool:
        """Whether rules part nearly all cells from those above them."""
        open_tops = sum(
            row == cell.rows[0] > 0 and not self._floors[row][column]
            for (row, column), cell in cells.items()
        )
        return open_tops < max(2, len(cells) / 20)

    def place(self, x: float, y: float) -> tuple[int, int]:
        row, column = bisect_left(self.ys, y) - 1, bisect_left(self.xs, x) - 1
        return max(row, 0), max(column, 0)


def lattices(levels: list[Rule], uprights: list[Rule]) -> list[Lattice]:
    """The smallest first, since a table may stand in a frame."""
    crossing: dict[Rule, list[Rule]] = defaultdict(list)
    crossed = {}
    for post in uprights:
        beams = between(levels, post.start - NEAR, post.end + NEAR)
        crossed[post] = [beam for beam in beams if beam.start - NEAR <= post.at <= beam.end + NEAR]
        for beam in crossed[post]:
            crossing[beam].append(post)
    found = []
    while crossed:
        first, waiting = crossed.popitem()
        beams, posts = [], [first]
        while waiting:
            if (beam := waiting.pop()) in crossing:
                beams.append(beam)
                fresh = [post for post in crossing.pop(beam) if post in crossed]
                posts += fresh
                waiting += (other for post in fresh for other in crossed.pop(post))
        if beams and len((lattice := Lattice(beams, posts)).xs) > 1 and len(lattice.ys) > 1:
            found.append(lattice)
    return sorted(found, key=lambda lattice: lattice.box.area)


def table(
    lattice: Lattice,
    words: Iterable[Word],
    guests: Iterable[Phrase],
    phraser: Phraser,
    backdrop: Backdrop,
    columns_before: Sequence[Span],
) -> tuple[Cells, list[Phrase]] | None:
    """With the phrases that it holds. None for a frame, a chart or a form's boxes."""
    cells, columns = lattice.cells(), list(pairwise(lattice.xs))
    inside: dict[Merge, list[Word]] = defaultdict(list)
    for word in words:
        inside[cells[lattice.place(*word.centre)]].append(word)
    held = {cell: phraser(own) for cell, own in inside.items()}
    shared = fields = 0
    for guest in guests:
        cell = cells[lattice.place(*guest.box.centre)]
        held.setdefault(cell, []).append(guest)
        fields += bool(guest.field)
        shared += bool(guest.field) and cell in inside
    if shared > fields / 2:
        return None
    parted = _unmerged(held, lattice, columns)
    if len(held.keys() - parted.keys()) > 2 or not lattice.encloses(cells):
        return None  # the rules are ornaments, and the text's alignment says more
    held = parted
    rows = _rows_in_use(held, len(columns))
    held = {cell: own for cell, own in held.items() if cell.rows[0] in rows}
    phrases = [phrase for own in held.values() for phrase in own]
    counts = Counter(row for cell in held for row in cell.rows)
    order = min((phrase.order for phrase in phrases), default=0)
    if pairs := _captioned(held):
        return Cells(Grid(pairs), [], lattice.box, order), phrases
    filled = sum(count > 1 for count in counts.values())
    if not filled or filled < len(counts) / 3 or _hides_columns(held):
        return None
    goes_on = aligned.are_alike(columns, columns_before)
    if _hides_rows(held, len(counts), backdrop):
        return aligned.cells_of(level_lines(phrases), columns, backdrop), phrases
    if len(counts) == 1 and len(level_lines(phrases)) > 1 and not goes_on:  # boxes side by side
        return None
    texts = [[""] * len(columns) for _ in lattice.ys[1:]]
    by_row: list[list[Phrase]] = [[] for _ in texts]
    for cell, own in held.items():
        texts[cell.rows[0]][cell.columns[0]] = cell_text(own)
        by_row[cell.rows[0]] += own
    merges = [cell for cell in held if len(cell.rows) * len(cell.columns) > 1]
    # A blank one may have its text on the page before or after.
    blank = set(cells.values()) - {cells[cell.rows[0], cell.columns[0]] for cell in held}
    merges += (cell for cell in blank if len(cell.rows) > 1)
    grid = Grid(texts, merges, header_rows(by_row, backdrop)).part(rows, range(len(columns)))
    box = lattice.box._replace(top=lattice.ys[rows[0]], bottom=lattice.ys[rows[-1] + 1])
    return Cells(grid, columns, box, order), phrases


def _places(rules: list[Rule], across: list[Rule]) -> list[float]:
    """A table may lack its outer rules."""
    close = runs_of(sorted(rule.at for rule in rules), lambda run, at: at - run[0] < _NARROWEST)
    places = [run[0] for run in close]
    start, end = min(rule.start for rule in across), max(rule.end for rule in across)
    before, after = start < places[0] - _NARROWEST, end > places[-1] + _NARROWEST
    return [start] * before + places + [end] * after


def _closed(rules: list[Rule], at: float, sides: list[Span]) -> list[bool]:
    middles = [(start + end) / 2 for start, end in sides]
    closed = [False] * len(sides)
    for rule in between(rules, at, at + _NARROWEST):
        for side in range(bisect_left(middles, rule.start), bisect_right(middles, rule.end)):
            closed[side] = True
    return closed


def _captioned(held: dict[Merge, list[Phrase]]) -> list[list[str]]:
    """A form's boxes as labels and values, if most have a label in other type over their value."""
    boxes = [held[cell] for cell in sorted(held, key=lambda own: (own.rows[0], own.columns[0]))]
    pairs = [(own[0], own[-1]) for own in boxes if own[-1].base > own[0].base + own[0].size / 2]
    count = sum(a.size < 0.95 * b.size or a.is_bold != b.is_bold for a, b in pairs)
    if count <= max(2, 0.7 * len(boxes)) or any(own[0].is_amount for own in boxes):
        return []
    return [[f"{label.text.rstrip(':')}:", cell_text(value)] for label, *value in boxes]


def _unmerged(
    held: dict[Merge, list[Phrase]], lattice: Lattice, columns: list[Span]
) -> dict[Merge, list[Phrase]]:
    """Where upright rules stop short, texts side by side are still in their own columns."""
    parted = defaultdict(list)
    for cell, own in held.items():
        places = [lattice.place(*phrase.box.centre)[1] for phrase in own]
        spans = zip(own, (columns[at] for at in places), strict=True)
        fits = all(x0 - 1 <= phrase.x0 and phrase.x1 <= x1 + 1 for phrase, (x0, x1) in spans)
        is_parted = fits and len(set(places)) > 1 and len(level_lines(own)) < len(own)
        for phrase, at in zip(own, places, strict=True):
            parted[Merge(cell.rows, range(at, at + 1)) if is_parted else cell].append(phrase)
    return parted


def _rows_in_use(held: dict[Merge, list[Phrase]], width: int) -> range:
    """Without the prose over and under a table that shares a frame with it."""
    prose = {cell for cell, own in held.items() if len(level_lines(own)) > _TITLE_LINES}
    cells = [cell for cell in held if len(cell.columns) < width or cell not in prose]
    start = min((cell.rows.start for cell in cells), default=0)
    return range(start, max((cell.rows.stop for cell in cells), default=0))


def _hides_columns(held: dict[Merge, list[Phrase]]) -> bool:
    """Whether several columns stand between two upright rules."""
    by_columns: dict[range, list[list[Phrase]]] = defaultdict(list)
    for cell, own in held.items():
        by_columns[cell.columns] += level_lines(phrase for phrase in own if phrase.words)
    for lines in by_columns.values():
        gaps = [(line[-2].x1, line[-1].x0) for line in lines if len(line) > 1]
        if len(gaps) >= max(3, len(lines) / 2):
            common = min(end for _, end in gaps) - max(start for start, _ in gaps)
            if common > lines[0][0].size * (0.5 if len(gaps) > 0.8 * len(lines) else 2):
                return True
    return False


def _hides_rows(held: dict[Merge, list[Phrase]], bands: int, backdrop: Backdrop) -> bool:
    """Whether several rows stand between two level rules, as on an invoice."""
    by_rows = defaultdict(list)
    for cell in sorted(held, key=lambda cell: cell.columns[0]):
        by_rows[cell.rows].append(held[cell])
    for first, *others in by_rows.values():
        named = set(first)
        lines = level_lines([*first, *(phrase for own in others for phrase in own)])
        rows = [line for line in lines if len(line) > 1 and line[0] in named]
        amounts = [{phrase for phrase in own if phrase.is_amount} for own in others]
        most = max((sum(not own.isdisjoint(row) for row in rows) for own in amounts), default=0)
        is_banded = len(rows) > 1 and len({backdrop.is_shaded(row[0]) for row in rows}) > 1
        if is_banded or most >= (2 if bands <= _FEW_BANDS else 3):
            return True
        is_by_line = all(max(p.order for p in a) < b[0].order for a, b in pairwise(rows))
        are_starts = not any(row[0].text[:1].islower() for row in rows)
        if bands <= _FEW_BANDS and len(rows) >= 3 and is_by_line and are_starts:
            return True
    return False
