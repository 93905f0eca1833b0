"""One table for every format: from cells as they lie, to values under their full headings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import NamedTuple, Self

_MOST_HEADER_ROWS, _MOST_TITLE_ROWS = 5, 10
_GROUP_CHARS = 60
_TOTAL = re.compile(r"(?i)(?:grand )?totals?:?")
_AMOUNT = re.compile(r"\W*(?:[A-Z]{3} ?)?\W*\d[\d\W]*")
_STACKED = re.compile(r"(?<=\d) *\n(?= *\d{3}\b)")  # 5 over 200 is not 5 200
_PLACEHOLDER = re.compile(r"(?i)\W+|n/?a|tb[acd]|none|unknown")
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d(?:[-–/]\d\d(?:\d\d)?)?")


class Merge(NamedTuple):
    """Cells that are shown as one. Its text is that of the first."""

    rows: range
    columns: range


@dataclass
class Grid:
    """Cells as a file lays them out. Rows may differ in length.

    Attributes:
        marked: The rows that the file marks as a header, or sets wholly in bold.
        is_sheet: Whether even two columns have a header, as in a spreadsheet.
        page_breaks: The rows with which a new page starts.
        partly_bold: For the other rows that start in bold, whether each filled cell is bold.
    """

    rows: list[list[str]]
    merges: list[Merge] = field(default_factory=list)
    marked: set[int] = field(default_factory=set)
    is_sheet: bool = False
    page_breaks: set[int] = field(default_factory=set)
    partly_bold: dict[int, list[bool]] = field(default_factory=dict)

    def mark(self, row: int, bold: list[bool]) -> None:
        """Given whether each of the row's filled cells is bold."""
        if bold and all(bold):
            self.marked.add(row)
        elif bold and bold[0]:
            self.partly_bold[row] = bold

    def part(self, rows: Sequence[int], columns: Sequence[int]) -> "Grid":
        """Only these, which are in order. A merge that loses its first cell keeps its text."""
        new_rows = {old: new for new, old in enumerate(rows)}
        new_columns = {old: new for new, old in enumerate(columns)}
        cells = [[self.text(row, column) for column in columns] for row in rows]
        merges = []
        for merge in self.merges:
            down = [new_rows[row] for row in merge.rows if row in new_rows]
            across = down and [new_columns[at] for at in merge.columns if at in new_columns]
            if across:
                cells[down[0]][across[0]] = self.text(merge.rows[0], merge.columns[0])
                merges.append(Merge(range(down[0], down[-1] + 1), range(across[0], across[-1] + 1)))
        marked = {new_rows[row] for row in rows if row in self.marked}
        bold = {new_rows[row]: self.partly_bold[row] for row in rows if row in self.partly_bold}
        return Grid(cells, merges, marked, self.is_sheet, partly_bold=bold)

    def text(self, row: int, column: int) -> str:
        cells = self.rows[row] if row < len(self.rows) else ()
        return cells[column] if column < len(cells) else ""


class Row(NamedTuple):
    number: int  # in the grid
    cells: list[str]
    header: list[str] | None
    is_lone: bool = False  # one cell across the table, such as a group's name or a remark


@dataclass
class Table:
    """Without a header, its rows are labels and their values. Of several, it has the last."""

    titles: list[list[str]]
    header: list[str] | None
    rows: list[Row]
    head: list[list[str]]  # the rows over the body, which a later page may repeat
    group: str = ""  # the name, such as "Europe", that the last rows stand under

    def __post_init__(self) -> None:
        """A name across the table goes into each row under it, as a last cell."""
        rows, self.rows = self.rows, []
        for row, after in zip_longest(rows, rows[1:]):
            is_name = row.is_lone and len(row.cells[0]) <= _GROUP_CHARS
            if self.header and is_name and after and not after.is_lone:
                self.group = row.cells[0].rstrip(":")
            elif self.group and not (row.is_lone or _TOTAL.fullmatch(row.cells[0])):
                self.rows.append(row._replace(cells=[*row.cells, self.group]))
            else:
                self.rows.append(row)

    @classmethod
    def of(cls, grid: Grid, before: Self | None = None) -> Self:
        """`before` is the table on the page before, which this one may continue."""
        cells = _Cells(grid)
        numbers = [number for number, row in enumerate(cells.rows) if any(row)]
        if before and before.header and len(before.header) == cells.width:
            repeated = [number for number in numbers if cells.rows[number] in before.head]
            if repeated or not cells.is_marked_over(numbers):
                rows = [cells.row(number, before.header) for number in numbers]
                rows = [row for row in rows if row.number not in repeated]
                return cls([], before.header, rows, before.head, before.group)
        start = cells.title_depth(numbers)
        titles, numbers = numbers[:start], numbers[start:]
        depth = 0 if cells.read_as_form(numbers) else cells.header_depth(numbers)
        header = cells.names(numbers[:depth]) if depth else None
        head = [cells.rows[number] for number in (*titles, *numbers[:depth])]
        rows, at = [], depth
        while at < len(numbers):
            ahead = numbers[at : at + _MOST_TITLE_ROWS]
            if header and rows and (depth := cells.later_header_depth(ahead)):
                header, at = cells.names(ahead[:depth]), at + depth
                continue
            # Tables that were joined end to end, or printed in pages, repeat their header.
            if cells.rows[ahead[0]] not in head[len(titles) :]:
                rows.append(cells.row(ahead[0], header))
            at += 1
        return cls([cells.row(number, None).cells for number in titles], header, rows, head)


def is_wording(text: str) -> bool:
    """Whether it could be a heading: words or a year, but no amount or date."""
    return not _AMOUNT.fullmatch(text) or bool(_YEAR.fullmatch(text))


def over_amounts(names: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The names that stand over numbers in the rows, unless any of them is no heading."""
    below, found = list(rows), []
    for at, name in enumerate(names if all(map(is_wording, names)) else ()):
        values = [row[at] for row in below if at < len(row) and row[at]]
        if name and values:
            has_digits = all(re.search(r"\d", value) for value in values)
            is_unlike = not re.search(r"\d", name) or not any(map(is_wording, values))
            if has_digits and is_unlike and not _PLACEHOLDER.fullmatch(name):
                found.append(name)
    return found


def _one_line(text: str) -> str:
    return " ".join((_STACKED.sub("; ", text) if "\n" in text else text).split())


class _Cells:
    """A grid as a rectangle, in which each place of a merge has the merge's text."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.width = max(map(len, grid.rows), default=0)
        self.rows = [[*map(_one_line, row), *[""] * (self.width - len(row))] for row in grid.rows]
        self._merges: dict[tuple[int, int], Merge] = {}
        for merge in grid.merges:
            down = range(merge.rows.start, min(merge.rows.stop, len(self.rows)))
            across = range(merge.columns.start, min(merge.columns.stop, self.width))
            for row in down if across else ():
                for column in across:
                    self.rows[row][column] = self.rows[down[0]][across[0]]
                    self._merges[row, column] = Merge(down, across)

    def own(self, row: int) -> list[tuple[int, str]]:
        """Its filled cells with their columns, a merged one only once."""
        cells = enumerate(self.rows[row])
        return [(at, text) for at, text in cells if text and self._across(row, at)[0] == at]

    def title_depth(self, numbers: list[int]) -> int:
        """How many of the rows stand above the table: titles, dates and the like."""
        count = len(numbers)
        start = next((at for at in range(count) if not self._is_title(numbers, at)), count)
        widest = 0
        for at in range(start + 1, min(start + _MOST_TITLE_ROWS, count - 1)):
            above, own = self.own(numbers[at - 1]), self.own(numbers[at])
            widest = max(widest, len(above) if above[0][0] <= own[0][0] else self.width)
            if len(own) > widest and not self._has_subheadings(numbers, at - 1):
                top, *body = (self.rows[number] for number in numbers[at : at + _MOST_TITLE_ROWS])
                is_marked = self.is_marked_over(numbers[at : at + 2])
                if numbers[start] in self._grid.marked and not is_marked:
                    break
                is_unlabelled = not any(text.endswith(":") or not is_wording(text) for text in top)
                is_after_label = above[0][1].endswith(":") and is_unlabelled and all(top)
                may_be_header = len(own) - 1 == widest > 2  # with one column unnamed
                if is_marked or is_after_label or len(over_amounts(top, body)) > may_be_header:
                    return at
        return start

    def _is_title(self, numbers: list[int], at: int) -> bool:
        """One cell alone, unless it is a heading over some columns of the next row."""
        (column, _), *others = self.own(numbers[at])
        below = [self.own(row) for row in numbers[at + 1 : at + _MOST_HEADER_ROWS]]
        if others or not below or len(below[0]) < 2 or min(row[0][0] for row in below) >= column:
            return not others
        if len(self._across(numbers[at], column)) > 1:
            return not self._has_subheadings(numbers, at)
        # Without a merge, it may be centred over the table. Parts such as years need their heading.
        under = [text for place, text in below[0] if place >= column]
        is_divided = all(re.search(r"\d", text) for text in under)
        return all(map(is_wording, under)) and not is_divided

    def is_marked_over(self, numbers: list[int]) -> bool:
        """Whether the first of these rows is set apart from the rest as their header."""
        marks = [number in self._grid.marked for number in numbers[: _MOST_HEADER_ROWS + 1]]
        return bool(marks) and marks[0] and not all(marks)

    def read_as_form(self, numbers: list[int]) -> bool:
        """Whether labels and values take turns in the rows. If so, each label gets its colon."""
        if len(numbers) < 2 or len(top := self.own(numbers[0])) < 2:
            return False
        texts, places = [text for _, text in top], [at for at, _ in top[::2]]
        if all(text.endswith(":") for text in texts[::2]):  # which a header's names may have too
            return not texts[1].endswith(":") or ":" in self.own(numbers[1])[0][1]
        if texts[1] == ":":
            for row in (self.rows[number] for number in numbers):
                row[:] = ["" if text == ":" else text for text in row]
            places = [at for (at, _), (_, after) in pairwise(top) if after == ":"]
        else:
            sample = numbers[:_MOST_TITLE_ROWS]
            labels = "".join(self.rows[number][at] for number in sample for at in places)
            has_value = not all(map(is_wording, texts)) and not re.search(r"\d", labels)
            takes_turns = self._grid.partly_bold.get(numbers[0]) == [True, False] * len(places)
            is_paired = takes_turns or (has_value and len(top) > 2)
            if not is_paired or len(top) % 2 or max(map(len, map(self.own, sample))) > len(top):
                return False
        for number in numbers:
            for at, text in self.own(number):
                self.rows[number][at] = text.rstrip(":") + ":" if at in places else text
        return True

    def later_header_depth(self, numbers: list[int]) -> int:
        """A bold row of different words over amounts heads the rows after it."""
        is_marked = numbers[0] in self._grid.marked and self.is_marked_over(numbers)
        if not is_marked or len(self.own(numbers[0])) < 2:
            return 0
        depth = self.header_depth(numbers)
        names, body = self.names(numbers[:depth]), (self.rows[row] for row in numbers[depth:])
        is_worded = all(map(is_wording, self.rows[numbers[0]]))
        return depth * (is_worded and len(set(over_amounts(names, body))) > 1)

    def header_depth(self, numbers: list[int]) -> int:
        if len(numbers) < 2:
            return 0
        top = [text for _, text in self.own(numbers[0])]
        is_narrow = all(len(self.own(number)) <= 2 for number in numbers)
        is_usual = self._grid.is_sheet and all(map(is_wording, top))
        has_corner = len(top) > 1 and self.own(numbers[0])[0][0] > self.own(numbers[1])[0][0]
        if is_narrow and not (is_usual or has_corner or self.is_marked_over(numbers)):
            return 0
        depth, most = 1, min(len(numbers) - 1, _MOST_HEADER_ROWS)
        while depth < most and self._has_subheadings(numbers, depth - 1):
            depth += 1
        return depth

    def names(self, numbers: list[int]) -> list[str]:
        levels = [self._spread(top, below) for top, below in pairwise(numbers)]
        columns = zip(*levels, self.rows[numbers[-1]], strict=True)
        return [" ".join(dict.fromkeys(filter(None, parts))).rstrip(":") for parts in columns]

    def row(self, number: int, header: list[str] | None) -> Row:
        """A merged value stands under each heading that it covers, but a row's name only once."""
        cells = self.rows[number]
        is_name = not (any(cells[1:]) or self._grid.partly_bold)
        is_name = is_name and self.is_marked_over([number, number + 1])
        if is_name or len(self._across(number, 0)) == self.width > 1:
            return Row(number, cells[:1], None, is_lone=True)
        if not self._merges:
            return Row(number, cells, header)
        cells, names = [""] * self.width, [*(header or [""] * self.width), ""]
        for count, (start, text) in enumerate(self.own(number)):
            across = self._across(number, start)
            # Where borders are out of line, a cell also reaches a little under its neighbours.
            covered = [at for at in across if names[at] not in (names[at - 1], names[across.stop])]
            for at in (count and covered) or [start]:
                cells[at] = text
        for at in range(1, self.width):  # accounts give signs a cell of their own
            is_sign = cells[at - 1] in ("$", "€", "£", "¥") or cells[at] in (")", "%", ")%")
            if is_sign and names[at] in (names[at - 1], ""):
                cells[at - 1 : at + 1] = cells[at - 1] + cells[at], ""
        return Row(number, cells, header)

    def _has_subheadings(self, numbers: list[int], at: int) -> bool:
        """Whether the row after this row of a header belongs to the header too."""
        top, below, *body = numbers[at : at + _MOST_HEADER_ROWS + 2]
        fresh = [cell for cell in self.own(below) if not self._comes_down(below, cell[0])]
        is_worded = all(is_wording(text) for _, text in fresh)
        is_merged_down = len(fresh) < len(self.own(below))
        if len(self._across(below, 0)) == self.width:
            return False
        spread, lower = self._spread(top, below), self.rows[below]
        groups = {place for place in range(self.width) if len(self._across(top, place)) > 1}
        is_merged = bool(groups)
        for place in range(self.width):
            groups |= {place - 1, place} if spread[place] != self.rows[top][place] else set()
        if is_merged_down:
            return is_worded or bool(groups)
        if not body:
            return False
        units = over_amounts(lower, (self.rows[row] for row in body))
        if top in self._grid.marked and self.is_marked_over([below, *body]):
            # A bold first row of values, such as a total, has a name and amounts.
            return len(fresh) > 1 and bool(groups or units or (is_worded and not lower[0]))
        if not groups and not lower[0] and self.rows[body[0]][0] and len(units) == len(fresh):
            return True
        singles = [place for place in range(self.width) if place not in groups]
        if not groups or any(spread[place] and lower[place] for place in singles):
            return False
        if singles and (is_merged or (is_worded and not lower[singles[0]])):
            return is_worded or not lower[singles[0]]
        return (is_merged and is_worded) or bool(units)

    def _spread(self, top: int, below: int) -> list[str]:
        """A file without merges, such as CSV, has blanks after a heading over several columns."""
        names, lower = list(self.rows[top]), self.rows[below]
        if all(len(self._across(top, at)) == 1 for at in range(self.width)):
            for at in range(1, self.width):
                if not names[at] and lower[at] and lower[at - 1]:
                    names[at] = names[at - 1] * (not self._comes_down(below, at - 1))
        return names

    def _across(self, row: int, column: int) -> range:
        merge = self._merges.get((row, column))
        return merge.columns if merge else range(column, column + 1)

    def _comes_down(self, row: int, column: int) -> bool:
        merge = self._merges.get((row, column))
        return merge is not None and merge.rows.start < row
