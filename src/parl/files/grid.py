"""Rows of cells as records, under a header that may stand below titles and blank rows."""

from collections.abc import Iterable, Iterator, Sequence

from parl.errors import ParlError
from parl.files.record import Needed, Record, column_key, repeated_name
from parl.files.text import as_text

HEADER_WITHIN_ROWS = 50


def is_header(cells: Sequence[str], needed: Needed) -> bool:
    """Where any names will do, it has at least two. A title has one."""
    keys = set(map(column_key, cells))
    if not needed:
        return len(keys - {""}) > 1
    return all(not keys.isdisjoint(map(column_key, names)) for names in needed)


def no_header(source: object, needed: Needed) -> ParlError:
    columns = " and ".join(repr(names[0]) for names in needed) or "two columns or more"
    return ParlError(
        f"{source} has no header with {columns} in its first {HEADER_WITHIN_ROWS} rows"
    )


def records_under(rows: Iterable[tuple[str, list[str]]]) -> Iterator[Record]:
    """Given each row with its place, the header first."""
    header: list[str] = []
    for place, cells in rows:
        cells = list(map(as_text, cells))
        while cells and not cells[-1]:
            cells.pop()
        if not header:
            header = cells
            if name := repeated_name(filter(None, header)):
                raise ParlError(f"{place}: two columns are named {name!r}")
        elif len(cells) > len(header):
            raise _too_many_cells(place, len(cells), len(header))
        elif cells and cells != header:  # tables joined end to end repeat their header
            padded = cells + [""] * (len(header) - len(cells))
            named = {str(name): cell for name, cell in zip(header, padded, strict=True) if name}
            yield Record(place, named)


def refuse_shifted_rows(widths: Sequence[tuple[str, int]], columns: int) -> None:
    """Given each row's place and its number of cells. A stray separator pushes cells on, which
    a blank last one past the header shows, unless every row ends with a separator."""
    usual = max(min((count for _, count in widths), default=0), columns)
    for place, count in widths:
        if count > usual:
            raise _too_many_cells(place, count, columns)


def _too_many_cells(place: str, count: int, columns: int) -> ParlError:
    return ParlError(
        f"{place}: {count} cells under a header of {columns}; name every column, and put quotes "
        "around a cell that contains the separator"
    )
