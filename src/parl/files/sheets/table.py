"""A table of a sheet as named rows, and the cells of it that could be filled."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xlsxwriter.utility import xl_col_to_name as letters

from parl.cells import WhyEmpty
from parl.errors import ParlError
from parl.files.record import column_key
from parl.files.sheet_layout import Place, address
from parl.files.sheets.layout import Block, Heading, Hints, blocks_of, headings_of
from parl.files.sheets.page import Page

_SAMPLE = 50  # names of a column that are looked up
_TOTALS = (
    r"(?:grand |sub[ -]?)?totals?|sum|average|avg|mean|median|(?:gesamt|zwischen)?summe|gesamt"
    r"|sous-total|total général|totale|totaal|totalt|suma|razem"
    r"|итого|всего|合計|合计|总计|小計|합계"
)
_IS_TOTAL = re.compile(rf"(?i)\W*(?:{_TOTALS})(?: ?\(.*\))?\W*")
_HAS_TOTAL = re.compile(r"(?i)(?:grand |sub[ -]?)?totals?\b.*|.*\b(?:sub[ -]?)?totals?:?|summe .*")
_ADDS_ROWS = re.compile(
    r"(?i)=(?:SUM|SUBTOTAL|AVERAGE)\((?:\d+,)?\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)"
)
_REMARK = re.compile(r"(?i)[*†#(].*|(?:notes?|sources?)\b.*|.*: .*|.*:|(?:\S+ ){4,}.*\.")
_IDENTIFIER = re.compile(r"\S*[\d_/(].*")  # of a document in a corpus file, or a tool's call
_REASONS = "|".join(["unsupported", *(why.words for why in WhyEmpty)])
_CITATION = re.compile(
    rf"(?s)confirmed|corrected|(?:{_REASONS}).*|.*(?:\.[a-z]{{2,8}}|, (?:page|line) \d+)"
)


class Slot(NamedTuple):
    """A cell under a heading, in a row with a name."""

    place: Place
    name: str
    heading: Heading
    is_open: bool  # and not a formula, hidden, or a part of a merge


@dataclass(eq=False)
class Table:
    page: Page
    block: Block
    hints: Hints
    headings: dict[int, Heading]
    key: int  # the column of the rows' names

    @property
    def noun(self) -> str:
        return self.headings[self.key].asked if self.key in self.headings else "name"

    @property
    def is_named_later(self) -> bool:
        """Whether its rows are named by a column with a heading that is not the first."""
        return self.key != min(self.block.columns) and self.key in self.headings

    @cached_property
    def names(self) -> dict[int, str]:
        """By row, without totals and remarks."""
        names = {row: self.page.shown((row, self.key)) for row in self.block.body}
        return {row: name for row, name in names.items() if self._is_subject(row, name)}

    @cached_property
    def is_known(self) -> bool:
        return any(map(self.hints.is_found, self.names.values()))

    def source_columns(self, written: Collection[str] = ()) -> dict[int, int]:
        """For a column, the one in which an earlier output cites its values. A column such as
        "energy source" cites no documents, unless it is known to have been `written` for that."""
        own = {column_key(name): at for at, names in self.headings.items() for name in names}
        found: dict[int, int] = {}
        for at, heading in self.headings.items():
            title = self.page.shown((self.block.header[-1], at))
            named = re.fullmatch(r"(?i)(.+) source( \(parl\))?", title)
            if named and (cited := own.get(column_key(named[1]))) is not None:
                is_ours = named[2] or heading.asked in written or self._cites(at, title)
                found |= {cited: at} if is_ours else {}
        return found

    def _cites(self, at: int, title: str) -> bool:
        entries = [*filter(None, (self.page.text((row, at)) for row in self.block.body))]
        if any(map(_CITATION.fullmatch, entries)):
            return True
        return all(map(_IDENTIFIER.fullmatch, entries)) and not self.hints.is_label(title)

    def slots(self, left_out: Collection[int]) -> Iterator[Slot]:
        page, left_out = self.page, {*left_out, self.key, *self._groups}
        for row, name in self.names.items():
            for at, heading in self.headings.items():
                if at not in left_out:
                    is_open = not (page.is_hidden((row, at)) or (row, at) in page.formulas)
                    yield Slot((row, at), name, heading, is_open and self._is_own((row, at)))

    def check_headings(self, columns: Collection[int], where: str) -> None:
        counts = Counter(column_key(heading.full) for heading in self.headings.values())
        for at in columns:
            if counts[column_key(name := self.headings[at].full)] > 1:
                raise ParlError(f"{where}: two columns are named {name!r}; rename one")

    @cached_property
    def _groups(self) -> list[int]:
        """A column before the names may name each group of rows once, and has no gaps then."""
        return [
            at
            for at, heading in self.headings.items()
            if at < self.key
            and self.page.text((self.block.body[0], at))
            and not self.hints.is_label(heading.asked)
        ]

    def _is_own(self, place: Place) -> bool:
        """A merge is filled only if all of it is one row's cell."""
        if not (merge := self.page.merged.get(place)):
            return True
        names = {self.names.get(row) for row in merge.rows}
        headed = [at for at in merge.columns if at in self.headings]
        return merge.first == place and len(names) == len(headed) == 1

    def _is_subject(self, row: int, name: str) -> bool:
        if not re.search(r"\w", name) or name.startswith("```") or _IS_TOTAL.fullmatch(name):
            return False
        cells = self.page.rows.get(row, {})
        formulas = (self.page.formulas.get((row, at), "") for at in self.block.columns)
        sums = filter(None, map(_ADDS_ROWS.fullmatch, formulas))
        is_total = _HAS_TOTAL.fullmatch(name) or any(int(own[2]) <= row for own in sums)
        is_subheading = row in self.page.bold_rows and self._has_plain_rows
        is_remark = len(cells) == 1 and (is_subheading or _REMARK.fullmatch(name))
        return not (is_total or is_remark) or self.hints.is_found(name)

    @cached_property
    def _has_plain_rows(self) -> bool:
        return 2 * len(self.page.bold_rows.intersection(self.block.body)) <= len(self.block.body)


def tables_of(page: Page, hints: Hints, names: str | None) -> Iterator[Table]:
    """`names` is the heading or the letter of the column that names the rows."""
    for block in (block for block in blocks_of(page, hints) if block.body):
        headings = headings_of(page, block, hints)
        key = _stated(names, block, headings) if names else _key(page, block, headings, hints)
        if key is not None:
            yield Table(page, block, hints, headings, key)


def check_names(table: Table, where: str, is_stated: bool) -> None:
    """Refuses a table whose rows could not be told, or seem to be named by another column."""
    page, block = table.page, table.block
    for place in ((row, table.key) for row in block.body):
        if place in page.uncalculated:
            raise ParlError(
                f"{where}: the formula in {address(place)} names a row, but has no saved result; "
                "open the workbook in a spreadsheet program and save it"
            )
    if is_stated or table.is_known:
        return
    for at in sorted(block.columns):
        if _is_mostly_known(_names_in(page, block, at), table.hints):
            raise ParlError(
                f"{where}: the documents have none of the names in column {letters(table.key)}, "
                f"but those in column {letters(at)}; say which names the rows, as with "
                f"--names {letters(at)}"
            )
    across = [own.asked for at, own in table.headings.items() if at != table.key]
    is_across = any(map(table.hints.is_name, across))
    if is_across and any(map(table.hints.is_label, table.names.values())):
        raise ParlError(
            f"{where}: the names run across the header; transpose the table, so that each has a row"
        )


def _stated(names: str, block: Block, headings: dict[int, Heading]) -> int | None:
    headed = (at for at, own in headings.items() if column_key(names) in map(column_key, own))
    lettered = (at for at in block.columns if letters(at) == names.upper())
    return next(headed, next(lettered, None))


def _key(page: Page, block: Block, headings: dict[int, Heading], hints: Hints) -> int | None:
    """The first column, unless it only counts, codes or groups the rows."""
    columns = {at: _names_in(page, block, at) for at in sorted(block.columns)}
    columns = {at: names for at, names in columns.items() if names}
    if not columns:
        return None
    first, *others = columns
    names = columns[first]
    is_count = any(names == [str(n + start) for n in range(len(names))] for start in (0, 1))
    if not is_count and any(map(hints.is_found, names)):
        return first
    most = max(map(len, columns.values()))
    is_partial = len(set(names)) < most
    is_coded = all(re.search(r"\d", name) for name in names)
    if is_partial or is_coded or first not in headings:
        known = (at for at in others if _is_mostly_known(columns[at], hints))
        if (at := next(known, None)) is not None:
            return at
    is_margin = is_count or (first not in headings and 2 * len(names) < most)
    full = (at for at in others if len(columns[at]) == most and at in headings)
    return next(full, first) if is_margin and not any(map(hints.is_name, names)) else first


def _names_in(page: Page, block: Block, at: int) -> list[str]:
    names = (
        page.formulas[place] if place in page.uncalculated else page.shown(place)
        for place in ((row, at) for row in block.body[: 2 * _SAMPLE])
    )
    return [name for name in names if name and not _IS_TOTAL.fullmatch(name)][:_SAMPLE]


def _is_mostly_known(names: list[str], hints: Hints) -> bool:
    words = [name for name in names if re.search(r"[^\W\d]", name)]
    return 2 * sum(map(hints.is_found, words)) >= len(names) > 0
