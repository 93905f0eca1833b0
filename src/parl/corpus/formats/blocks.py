"""A flowing document's blocks, which may lie inside a table's cells."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from parl.corpus.formats.tables import Grid


class Heading(NamedTuple):
    level: int
    name: str


class Paragraph(NamedTuple):
    text: str
    depth: int = 0  # of the lists that it lies in
    marker: str = ""  # "-" or its number, if it starts an item


class Code(NamedTuple):
    text: str


class PageBreak:
    pass


Block = Heading | Paragraph | Code | PageBreak | Grid


def table_of(rows: Sequence[Sequence[list[Block]]], grid: Grid) -> list[Block]:
    """The grid with these cells, or their own blocks if it only lays the page out."""
    texts = [list(map(flattened, row)) for row in rows]
    filled = [[cell for cell in row if flattened(cell)] for row in rows]
    blocks = [block for row in rows for cell in row for block in cell]
    is_regular = len(rows) > 2 and all(len(row) == len(filled[0]) > 2 for row in filled)
    has_header = is_regular or (0 in grid.marked and len(rows) > len(grid.marked))
    has_parts = any(
        isinstance(block, Grid) or (isinstance(block, Heading) and len(cell) > 1)
        for row in filled
        for cell in row
        for block in cell
    )
    is_side_by_side = len(rows) == 1 and all(len(cell) > 1 for cell in filled[0])
    has_own_labels = all(re.match(r"[^:]{1,40}: \S", text) for row in texts for text in row if text)
    is_layout = is_side_by_side or has_own_labels or (has_parts and not has_header)
    if is_layout or all(len(row) < 2 for row in filled):
        return blocks
    breaks = {
        number
        for number, row in enumerate(rows)
        if any(isinstance(block, PageBreak) for cell in row for block in cell)
    }
    return [replace(grid, rows=texts, page_breaks=breaks)]


def flattened(blocks: Iterable[Block]) -> str:
    """As one cell's text, with semicolons between a list's items and an inner table's rows."""
    text = ""
    for block in blocks:
        if isinstance(block, Grid):
            words = "; ".join(" ".join(row).strip() for row in block.rows if any(row))
        elif isinstance(block, PageBreak):
            continue
        else:
            words = block.name if isinstance(block, Heading) else block.text
        is_item = isinstance(block, Grid) or (isinstance(block, Paragraph) and block.marker)
        if words := words.strip():
            text += ("; " if is_item and text[-1:] not in ":;," else "\n") + words
    return text.strip()
