"""Which of a file's tables are filled."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from parl.ask.results import SOURCE_COLUMNS
from parl.cells import NOT_FOUND
from parl.errors import ParlError
from parl.files.sheet_layout import address
from parl.files.sheets.delimited import Delimited
from parl.files.sheets.layout import Hints
from parl.files.sheets.opening import Book
from parl.files.sheets.page import Page
from parl.files.sheets.table import Table, check_names, tables_of

NOTE_START = "parl: "


class Choice(NamedTuple):
    """The user's, by `--sheet` and `--names`."""

    sheets: Sequence[str] = ()
    names: str | None = None


def chosen_tables(
    book: Book, path: Path, choice: Choice, hints: Hints, marked: Container[tuple[str, str]]
) -> tuple[list[Table], list[str]]:
    """With a notice for each that has blanks and is left as it is. `marked` has the names and
    headings of the cells that an earlier fill wrote into this file."""
    is_stated, found = _names_sheets(book, choice), found_tables(book, path, choice, hints)
    earlier = [table for table in found if _has_marks(table, marked)]
    blank = [table for table in found if table in earlier or _blank_columns(table)]
    # Beside a table of names that the documents have, one of other names is for something else.
    known = [table.page for table in found if found[1:] and table.is_known]
    kept = [
        table
        for table in blank
        if table in earlier
        or not (table.page in known or (known and not is_stated))
        or table.is_known
    ]
    if not is_stated and (again := [table for table in kept if _has_our_notes(table.page)]):
        kept = again
    elif not is_stated and len(titles := dict.fromkeys(table.page.title for table in kept)) > 1:
        raise ParlError(
            f"{path}: the sheets {' and '.join(map(repr, titles))} have blank cells; "
            "add --sheet NAME for each that is to be filled"
        )
    for table in kept or found:
        check_names(table, where(path, table.page), bool(choice.names or earlier or not kept))
        table.check_headings(_blank_columns(table), where(path, table.page))
        if isinstance(book, Delimited):
            book.check_widths(table.block.header, table.block.body)
    return kept, [_left(path, table) for table in blank if table not in kept]


def found_tables(book: Book, path: Path, choice: Choice, hints: Hints) -> list[Table]:
    """At least one."""
    is_stated = _names_sheets(book, choice)
    pages = _stated_pages(book, path, choice.sheets) if is_stated else _pages_of(book)
    found = [table for page in pages for table in tables_of(page, hints, choice.names)]
    if not found:
        raise _no_table(path, pages, choice)
    return found


def where(path: Path, page: Page) -> str:
    return f"{path}, sheet {page.title!r}" if page.title else str(path)


def top_row(page: Page) -> list[str]:
    return list(page.rows.get(0, {}).values())


def is_blank(text: str) -> bool:
    return text.strip() in ("", NOT_FOUND)


def _names_sheets(book: Book, choice: Choice) -> bool:
    return bool(choice.sheets) and any(page.title for page in book.pages)


def _pages_of(book: Book) -> list[Page]:
    """Without the sources of an earlier output."""
    return [page for page in book.pages if top_row(page)[:5] != SOURCE_COLUMNS[:5]]


def _stated_pages(book: Book, path: Path, titles: Sequence[str]) -> list[Page]:
    titled = {page.title.casefold(): page for page in _pages_of(book)}
    for title in (title for title in titles if title.casefold() not in titled):
        others = ", ".join(repr(page.title) for page in titled.values())
        raise ParlError(f"{path} has no visible sheet {title!r}; it has {others}")
    return [page for title, page in titled.items() if title in map(str.casefold, titles)]


def _no_table(path: Path, pages: list[Page], choice: Choice) -> ParlError:
    widths = [len(cells) for page in pages for cells in page.rows.values()]
    if choice.names:
        return ParlError(f"{path} has no table with the column {choice.names!r}")
    if max(widths, default=0) > 1:
        return ParlError(f"{path} has no rows under its header; name each in the first column")
    return ParlError(
        f"{path} has no header with two columns or more" if widths else f"{path} is empty"
    )


def _left(path: Path, table: Table) -> str:
    corner = address((table.block.header[0], min(table.block.columns)))
    why = f"add --sheet {table.page.title!r} to fill it"
    why = why if table.is_known else "the documents have none of its names"
    return f"{where(path, table.page)}: the table at {corner} is left as it is; {why}"


def _has_our_notes(page: Page) -> bool:
    return any(note.startswith(NOTE_START) for note in page.notes.values())


def _has_marks(table: Table, marked: Container[tuple[str, str]]) -> bool:
    is_ours = not table.page.title or _has_our_notes(table.page)
    return is_ours and any((slot.name, slot.heading.asked) in marked for slot in table.slots(()))


def _blank_columns(table: Table) -> set[int]:
    slots = (slot for slot in table.slots(table.source_columns().values()) if slot.is_open)
    return {slot.place[1] for slot in slots if is_blank(table.page.text(slot.place))}
