"""Tables that run over pages."""

import re

from parl.corpus.formats.layout.aligned import are_alike
from parl.corpus.formats.layout.shapes import Block, Cells, Edge, Text
from parl.corpus.formats.markdown import one_line
from parl.corpus.formats.tables import Grid, Merge, Table, is_wording, over_amounts

_GOES_ON = re.compile(r"(?i)\bcont(?:inued|'d|d\b|\.)|\bfortsetzung\b|\bsuite\b|continuaci")


def continuations(pages: list[list[Block]], body_size: float) -> set[int]:
    """The ids of the tables that continue the one before. Mends the cells that the break cut."""
    found: set[int] = set()
    last: Cells | None = None
    whole: Table | None = None
    for page in pages:
        blocks = [block for block in page if not _is_aside(block, body_size)]
        for number, block in enumerate(blocks):
            if not isinstance(block, Cells):
                last = None
                continue
            if not number and last and whole and _continues(block, last, whole):
                if _is_bare_header(last.grid) and id(last) not in found:
                    _move_header(last.grid, block.grid)
                    whole = Table.of(block.grid)
                else:
                    _mend_break(last.grid, block.grid, whole)
                    found.add(id(block))
            else:
                whole = Table.of(block.grid)
            last = block
    return found


def _is_aside(block: Block, body_size: float) -> bool:
    """Heads, feet, footnotes and remarks that a table goes on."""
    if not isinstance(block, Text):
        return False
    is_heading = block.size > 1.12 * body_size and block.edge is Edge.HEAD
    is_small = block.size < 0.92 * body_size
    return (bool(block.edge) and not is_heading) or is_small or bool(_GOES_ON.search(block.text))


def _continues(table: Cells, last: Cells, whole: Table) -> bool:
    grid = table.grid
    if len(grid.rows[0]) != len(last.grid.rows[0]):
        return False
    own = Table.of(grid)
    if whole.header and own.header == whole.header:
        is_resumed = any(map(_GOES_ON.search, own.titles[0] if own.titles else ()))
        return is_resumed or own.titles in ([], whole.titles)
    is_set_apart = 0 in grid.marked and len(grid.marked) < len(grid.rows)
    if is_set_apart and all(map(is_wording, grid.rows[0])):
        return False
    is_in_line = are_alike(table.columns, last.columns)
    if _is_bare_header(last.grid):
        return is_in_line and last.ends_low
    first, body = grid.rows[0], [row.cells for row in whole.rows]
    is_unlike = over_amounts(first, body) or (own.header and not is_in_line)
    if is_unlike and over_amounts(first, grid.rows[1:]):
        return False
    has_amounts = not all(map(is_wording, first))
    return has_amounts or (is_in_line and (last.ends_low or bool(last.grid.marked)))


def _is_bare_header(grid: Grid) -> bool:
    is_worded = all(is_wording(text) for row in grid.rows for text in row)
    return is_worded and (len(grid.rows) == 1 or len(grid.marked) == len(grid.rows) <= 3)


def _move_header(header: Grid, grid: Grid) -> None:
    if grid.rows[0] != header.rows[0]:
        count = len(header.rows)
        moved = [Merge(range(own.start + count, own.stop + count), at) for own, at in grid.merges]
        grid.rows, grid.merges = header.rows + grid.rows, header.merges + moved
        grid.marked = header.marked | {row + count for row in grid.marked}
    header.rows, header.merges = [], []


def _mend_break(upper: Grid, lower: Grid, whole: Table) -> None:
    """A merged cell has its text on one side of the break, and a wrapped one on both."""
    heads = {text for row in whole.head for text in row} | {""}
    is_head = (any(row) and heads.issuperset(map(one_line, row)) for row in lower.rows)
    first = next((at for at, repeats in enumerate(is_head) if not repeats), None)
    if first is None or not upper.rows:
        return
    last, row = len(upper.rows) - 1, lower.rows[first]
    tall = _merged_down(upper, heads)
    starting = {at: m for m in lower.merges if m.rows[0] == first for at in m.columns}
    has_amounts = not all(map(is_wording, upper.rows[last]))
    goes_on = [text[0].islower() for text in row if text]
    is_tail = all(map(is_wording, row)) and not all(row) and not starting
    is_unnamed = not row[0] and (has_amounts or len(goes_on) == 1)
    if is_tail and (all(goes_on) or is_unnamed) and 0 not in tall:
        for at, text in enumerate(row):
            upper.rows[last][at] = f"{upper.rows[last][at]}\n{text}".strip()
        lower.rows[first] = [""] * len(row)
        return
    ending = {at: m for m in upper.merges if m.rows[-1] == last for at in m.columns}
    for at in tall | _merged_down(lower, heads):
        above = ending.get(at, Merge(range(last, last + 1), range(at, at + 1)))
        below = starting.get(at, Merge(range(first, first + 1), range(at, at + 1)))
        if above.columns == below.columns and at == above.columns[0]:
            text = upper.rows[above.rows[0]][at] or row[at]
            upper.rows[above.rows[0]][at], row[at] = text, row[at] or text


def _merged_down(grid: Grid, heads: set[str]) -> set[int]:
    """The columns of the body that have merged cells."""
    columns: set[int] = set()
    for down, across in grid.merges:
        text = one_line(grid.rows[down[0]][across[0]])
        if len(down) > 1 and (text not in heads if text else down[0] > 0 or not grid.marked):
            columns.update(across)
    return columns
