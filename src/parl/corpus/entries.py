"""What an index holds."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from parl.corpus.documents import Document


class Entry(NamedTuple):
    """What a search ranks: a passage, or a page."""

    text: str
    page: int  # counted from 1, as `read` does
    headings: Sequence[str] = ()
    has_own_label: bool = False  # one that no other line of the document has
    # The rest are for tables.
    line: int = 0  # counted from 1, in a text file
    fields: Sequence[tuple[str, int, int]] = ()  # each label, and where its value starts and ends
    subjects: Sequence[tuple[str, str, int, str]] = ()  # those that start here


class Indexed(NamedTuple):
    """A document in the index."""

    id: str
    title: str
    heading: str  # the one over the whole document, or else its title
    pages: int
    is_printed: bool  # whether those are the file's own pages
    first: int  # of its entries' numbers
    end: int


# A document's heading, and at least one entry, each with its words.
Cut = tuple[str, Iterable[tuple[Entry, list[str]]]]
Cutter = Callable[[Document, list[str]], Cut]  # given the document and its pages
