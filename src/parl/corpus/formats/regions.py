"""The tables on a sheet, which only blank rows and columns keep apart."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, zip_longest

from parl.corpus.formats.blocks import Block, Heading
from parl.corpus.formats.tables import Grid, Merge, is_wording, over_amounts

_SAMPLE_ROWS = 8


def tables_in(sheet: Grid, notes: list[str]) -> Iterator[Block]:
    """Where several have a title each, it becomes a heading, since it tells their rows apart."""
    tables = list(_Sheet(sheet, notes).tables())
    is_titled = len(tables) > 1 and all(
        _count(table.rows[0]) == 1
        and table.rows[0][0]
        and any(_count(row) > 1 for row in table.rows)
        for table in tables
    )
    for at, table in enumerate(tables):
        # Labels and values above a table, such as an order's customer and date, have no header.
        is_above_wider = tables[at + 1 :] and max(map(_count, tables[at + 1].rows)) > 2
        top, *body = [row for row in table.rows[:_SAMPLE_ROWS] if _count(row) > 1] or [[]]
        table.is_sheet = not is_above_wider or bool(len(body) > 1 and over_amounts(top, body))
        if is_titled:
            yield Heading(2, table.rows[0][0])
            table.rows[0] = []
        yield table


class _Sheet:
    def __init__(self, grid: Grid, notes: list[str]) -> None:
        self._grid, self._notes = grid, notes
        self._merges: dict[int, list[Merge]] = defaultdict(list)
        for merge in grid.merges:
            self._merges[merge.rows.start].append(merge)

    def tables(self, is_side: bool = False) -> Iterator[Grid]:
        for rows in self._stacked():
            merges = [merge for row in rows for merge in self._merges.get(row, ())]
            own = replace(self._grid, merges=merges)
            sides = [self._columns(rows)] if is_side else self._sides(rows)
            for columns in sides:
                if len(sides) == 1:
                    yield own.part(rows, columns)
                else:
                    side = own.part(range(rows[0], rows[-1] + 1), columns)
                    yield from _Sheet(side, self._notes).tables(is_side=True)

    def _stacked(self) -> Iterator[list[int]]:
        """The rows of each table. A blank row may also only space one table's rows out."""
        cells = self._grid.rows
        table: list[int] = []
        wide: list[int] = []
        columns: set[int] = set()
        lines: list[int] = []  # of one cell each: titles of what follows, or remarks
        for is_filled, group in groupby(range(len(cells)), lambda row: any(cells[row])):
            block = list(group) if is_filled else []
            if not (own := [row for row in block if _count(cells[row]) > 1]):
                lines += block
                continue
            if wide and self._starts_table(wide, columns, own[:_SAMPLE_ROWS]):
                yield table
                table, wide, columns = [], [], set()
            table += lines + block
            wide += own
            lines = []
            columns.update(self._columns(own))
        yield from filter(None, [table, lines])

    def _starts_table(self, before: list[int], columns: set[int], after: list[int]) -> bool:
        cells, marked = self._grid.rows, self._grid.marked
        header, (top, *body) = cells[before[0]], [cells[row] for row in after]
        above = [cells[row] for row in before[max(len(before) - _SAMPLE_ROWS, 1) :]]
        is_worded = all(map(is_wording, top))
        if not columns.issuperset(self._columns(after[:1])):
            return not above or is_worded
        if any(text.endswith(":") for row in (header, top) for text in row[:1]):  # a form
            return True
        if not body or not is_worded:
            return not body and _count(header) < _count(top) and not above
        if after[0] in marked and after[1] not in marked:
            return True
        if {*header} & {*top} - {""}:
            return True
        amounts = over_amounts(top, body) or over_amounts(top, above)
        is_plural, is_bold = sum(not name.isdigit() for name in amounts) > 1, before[0] in marked
        # A remark in place of an amount, such as "on request", is not written like the header.
        is_capital = "".join(name[:1] for name in header).isupper()
        is_value = (is_capital and any(name[0].islower() for name in amounts)) or any(
            text and text in row[at : at + 1] for row in above + body for at, text in enumerate(top)
        )
        if not amounts:
            is_full = _count(top) >= max(map(_count, body))
            if not above or is_bold or is_value or re.search(r"\d", "".join(top)) or not is_full:
                return False
        elif _count(top) > _count(header) or not _are_alike(above, body):
            if not is_value:
                return True
        elif is_value or (is_bold and not (is_plural and above)):
            return False
        elif not is_bold and (is_plural or not above):
            return True
        name = next(filter(None, top))
        self._notes.append(
            f"the row {name!r} after a blank one, which is taken for another table's header; "
            "if it is none, delete the blank row"
        )
        return True

    def _sides(self, rows: list[int]) -> list[list[int]]:
        """The columns of tables that stand side by side. Each starts with its rows' names."""
        columns = self._columns(rows)
        sides = [columns[:1]]
        for (before, column), after in zip(pairwise(columns), [*columns[2:], None], strict=False):
            if column > before + 1 and len(sides[-1]) > 1 and after == column + 1:
                names, values = (
                    [self._grid.text(row, at) for row in rows] for at in (column, after)
                )
                filled = list(filter(None, names))
                is_naming = len(set(filled)) == len(filled) >= _count(values) and all(
                    map(is_wording, filled)
                )
                is_longer = all(names[-2:]) and not any(
                    self._grid.text(row, at) for row in rows[-2:] for at in sides[-1]
                )
                sides += [[]] * (is_naming or is_longer)
            sides[-1].append(column)
        return sides

    def _columns(self, rows: Sequence[int]) -> list[int]:
        return sorted({at for row in rows for at, text in enumerate(self._grid.rows[row]) if text})


def _are_alike(*blocks: list[list[str]]) -> bool:
    """Whether the same columns have digits in each."""
    columns = zip(
        *(map("".join, zip_longest(*rows, fillvalue="")) for rows in blocks), strict=False
    )
    return all(len({bool(re.search(r"\d", text)) for text in own if text}) < 2 for own in columns)


def _count(cells: list[str]) -> int:
    return len(cells) - cells.count("")
