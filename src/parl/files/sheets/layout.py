"""Where a sheet's tables are, and what their columns are called.

A sheet says little about that, so the documents help: a row that they know is no header, and a
row of their labels is one.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

from parl.files.record import column_key
from parl.files.sheet_layout import Area
from parl.files.sheets.page import Page

_VALUE = re.compile(  # 12 days, 4.5%, a dash
    r"(?i)[\W_]*(?:\d[\d\s.,:/+-]*(?:[^\W\d]{1,7}\W*)?\W*)?|n/a|tb[cd]|unknown|not found"
)
_PERIOD = re.compile(r"(?i)(?:FY|[QH][1-4])?\W?(?:19|20)\d\d(?:\W\d\d)?|(?:FY\W?\d\d|[QH][1-4]).*")
_ABOUT_THE_FILE = re.compile(
    r"(?i)#.*|.*:|(?:prepared|created|exported|generated|updated|printed|last updated)\b.*"
)
_SAMPLE = 200  # rows of a table whose names are looked up
_UNCALCULATED = "0"  # a value, and so no heading

Cells = dict[int, str]


class Hints(Protocol):
    def is_name(self, text: str) -> bool:
        """Whether the documents have a subject of just this name."""

    def is_found(self, text: str) -> bool:
        """Whether a row of this name would find documents."""

    def is_label(self, text: str) -> bool:
        """Whether they have values under this label."""


class Heading(NamedTuple):
    full: str  # with the groups above it
    asked: str


@dataclass
class Block:
    """A header of one row or more, and the rows under it."""

    header: list[int]
    columns: set[int]
    body: list[int] = field(default_factory=list)
    has_names: bool = False


def blocks_of(page: Page, hints: Hints) -> list[Block]:
    rows = {
        number: {at: text.strip() for at, text in cells.items() if text.strip()}
        for number, cells in page.rows.items()
    }
    for number, at in page.uncalculated:
        rows.setdefault(number, {})[at] = _UNCALCULATED
    rows, declared = dict(sorted(rows.items())), []
    for area, totals in sorted(page.declared, key=lambda table: table[0].first):
        added = _added_under(area, rows, hints)
        body = [*area.rows[1 : len(area.rows) - totals], *added]
        declared.append(Block([area.rows.start], set(area.columns), body))
        for number in filter(rows.__contains__, chain(area.rows, added)):
            rows[number] = {at: text for at, text in rows[number].items() if at not in area.columns}
    finder = _Finder(page, {number: cells for number, cells in rows.items() if cells}, hints)
    found = [part for block in finder.stacked() for part in finder.side_by_side(block)]
    return sorted([*declared, *found], key=lambda block: block.header)


def _added_under(table: Area, rows: dict[int, Cells], hints: Hints) -> range:
    """Rows with known names, which the range of an Excel table did not grow to take in."""
    end = table.rows.stop
    for number in (number for number in rows if number >= table.rows.stop):
        name = rows[number].get(table.columns.start)
        if name and hints.is_name(name) and not hints.is_label(name):
            end = number + 1
        elif not rows[number].keys().isdisjoint(table.columns[1:]):
            break
    return range(table.rows.stop, end)


def headings_of(page: Page, block: Block, hints: Hints) -> dict[int, Heading]:
    """A column under a group is asked by its own name, where that says enough."""
    paths: dict[int, list[str]] = {at: [] for at in sorted(block.columns)}
    for number in block.header:
        is_merged = any((number, at) in page.merged for at in paths)
        group = ""
        for at, path in paths.items():
            text = page.shown((number, at))
            if number != block.header[-1] and not is_merged:  # as CSV leaves a merge
                text = group = text or group * bool(page.shown((block.header[-1], at)))
            if text and text not in path[-1:]:
                path.append(text)
    for (_, left), (at, path) in pairwise(list(paths.items())):
        merge = page.merged.get((block.header[-1], at))
        if merge and merge.columns.start < at and path == left:
            paths[at] = []
    counts = Counter(column_key(path[-1]) for path in paths.values() if path)
    headings = {}
    for at, path in paths.items():
        if path:
            *groups, own = path
            full = " ".join(path)
            is_enough = counts[column_key(own)] == 1 and not any(map(_PERIOD.fullmatch, path))
            if groups and is_enough:
                is_detail = hints.is_label(groups[-1]) and not hints.is_label(own)
                is_enough = not (is_detail or hints.is_label(full))
            headings[at] = Heading(full, own if is_enough else full)
    return headings


@dataclass(frozen=True)
class _Finder:
    page: Page
    rows: dict[int, Cells]
    hints: Hints

    def stacked(self) -> list[Block]:
        """From the top down. What stands above a table may come out as one without rows."""
        blocks: list[Block] = []
        numbers = list(self.rows)
        for number, below in pairwise([*numbers, *numbers[-1:]]):
            cells, block = self.rows[number], blocks[-1] if blocks else None
            if number in self.page.hidden_rows:
                if block:
                    block.body.append(number)
                continue
            if not block:
                if len(cells) > 1 or min(cells) > min(self.rows[below]):
                    blocks.append(Block([number], set(cells)))
                continue
            if self._is_second_header_row(block, number):
                block.header.append(number)
            elif self._is_header(block, number):
                blocks.append(Block(self._groups_over(block, number), set(cells)))
                del block.body[self._end_of(block) :]
                continue
            else:
                block.body.append(number)
                is_sampled = len(block.body) <= _SAMPLE
                block.has_names = block.has_names or (is_sampled and self._is_named(cells))
            block.columns |= set(cells)
        return blocks

    def side_by_side(self, block: Block) -> Iterator[Block]:
        """An empty column may be only a spacer, or may part two tables."""
        bands: list[list[int]] = []
        for at in sorted(block.columns):
            if not bands or (at > bands[-1][-1] + 1 and self._starts_table(block, bands[-1], at)):
                bands.append([])
            bands[-1].append(at)
        for band in bands:
            body = [
                number for number in block.body if not self.rows[number].keys().isdisjoint(band)
            ]
            yield Block(block.header, set(band), body)

    def _starts_table(self, block: Block, left: list[int], at: int) -> bool:
        header = self.rows[block.header[-1]]
        if at not in header or header.keys().isdisjoint(left):
            return False
        if header[at].endswith(":") or (at + 1 in header and not _is_label(header[at + 1])):
            return True  # a rate or a date, with its label
        names = [self.rows[number][at] for number in block.body if at in self.rows[number]][:20]
        is_named = 2 * sum(map(self.hints.is_name, names)) > len(names) and at + 1 in header
        return is_named or column_key(header[at]) == column_key(header.get(left[0], ""))

    def _is_named(self, cells: Cells) -> bool:
        texts = list(filter(_is_label, cells.values()))[:2]
        return any(self.hints.is_name(text) and not self.hints.is_label(text) for text in texts)

    def _is_second_header_row(self, block: Block, number: int) -> bool:
        cells, above = self.rows[number], self.rows[block.header[-1]]
        if block.body or number != block.header[-1] + 1 or not self._may_head(cells):
            return False
        merges = {self.page.merged.get((number - 1, at)) for at in above}
        for merge in filter(None, merges):
            is_title = len(above) == 1 and min(cells) in merge.columns
            if number in merge.rows or (len(cells.keys() & {*merge.columns}) > 1 and not is_title):
                return True
        if min(above) not in cells:  # it has no name, and fills the gaps above
            return min(cells) > min(above) and not cells.keys() <= above.keys()
        is_repeated = any(one == other for one, other in pairwise(above.values()))
        is_distinct = len(set(cells.values())) == len(cells)
        if is_repeated and is_distinct and cells.keys() >= above.keys():
            return True
        has_gaps = len(above) > 1 and len(above) <= max(above) - min(cells)
        return has_gaps and not _is_about_the_file(above) and self._is_header(block, number)

    def _may_head(self, cells: Cells) -> bool:
        return len(cells) > 1 and all(map(_is_label, cells.values())) and not self._is_named(cells)

    def _is_header(self, block: Block, number: int) -> bool:
        """Of a new table. A full row of words is as likely to be data, so it takes evidence."""
        cells, above = self.rows[number], self.rows[block.header[-1]]
        is_apart = number - 1 not in self.rows or self._end_of(block) < len(block.body)
        shared = [at for at in cells if column_key(cells[at]) == column_key(above.get(at, ""))]
        if len(shared) > 1 or (is_apart and shared == [min(cells)] and len(cells) > 1):
            return True
        if any(text.endswith(" source") and text[:-7] in cells.values() for text in cells.values()):
            return is_apart or not block.has_names  # of an earlier output
        new = cells.keys() - block.columns
        is_early = not block.has_names and (new or not block.body or _is_about_the_file(above))
        if not ((is_apart or is_early) and self._may_head(cells)):
            return False
        bold, last = self.page.bold_rows, (block.body or block.header)[-1]
        labels, labels_above = (
            sum(map(self.hints.is_label, own.values())) for own in (cells, above)
        )
        if labels > (0 if is_apart or new else labels_above) or (
            number in bold and last not in bold
        ):
            return True
        if len(above) == 1:
            return not labels_above
        if is_apart and block.body and self._is_over_blanks(block, number):
            return True
        below = self.rows.get(number + 1, {})
        is_over_values = any(not _is_label(below[at]) for at in new & below.keys())
        is_wider = len(new) > 1 or is_over_values or (new and is_apart and self._is_preamble(block))
        is_file_detail = _is_about_the_file(above) and not block.has_names
        return is_file_detail or bool(is_wider and cells.keys() >= above.keys())

    def _is_over_blanks(self, block: Block, number: int) -> bool:
        """Whether it alone fills a column that is otherwise to be filled, or was so by parl."""
        return number + 1 in self.rows and any(
            all(
                at not in self.rows[row] or (row, at) in self.page.notes
                for row in chain([number + 1], block.body)
            )
            for at in block.columns & self.rows[number].keys()
        )

    def _is_preamble(self, block: Block) -> bool:
        is_full = all(self.rows[row].keys() == block.columns for row in block.body)
        return is_full or not block.has_names

    def _groups_over(self, block: Block, number: int) -> list[int]:
        """With a lone name of a group in the row above, if that is merged over some columns."""
        above, cells = self.rows.get(number - 1, {}), self.rows[number]
        is_lone = len(above) == 1 and min(above) > min(cells)
        is_group = is_lone and (number - 1, min(above)) in self.page.merged
        return [number - 1] * is_group + [number]

    def _end_of(self, block: Block) -> int:
        """Where its body ends, if its last rows are titles of the next table."""
        for end in range(len(block.body) - 1, max(len(block.body) - 4, -1), -1):
            cells = self.rows[block.body[end]]
            if len(cells) > 1 or self._is_named(cells):
                break
            if block.body[end] - 1 not in self.rows:
                return end
        return len(block.body)


def _is_label(text: str) -> bool:
    return bool(_PERIOD.fullmatch(text)) or not _VALUE.fullmatch(text)


def _is_about_the_file(cells: Cells) -> bool:
    """As `Exported:` and a date are."""
    first, *others = cells.values()
    is_dated = len(others) == 1 and not _is_label(others[0])
    return is_dated or (
        len(others) != 2 and bool(_ABOUT_THE_FILE.fullmatch(first)) and first != "#"
    )
