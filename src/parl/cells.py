"""A table's cells: each value with its type, the exact words that it rests on, and their place."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

NOT_FOUND = "not found"
# In the sheet that `parl adapt` learns from: a cell to pass over, and how many rows it needs.
NOT_CHECKED, LEAST_EXAMPLES = "not checked", 9
ColumnType = Literal["text", "name", "date", "number", "list", "yes/no"]
Normalised = bool | int | float | str | list[str]


@dataclass(frozen=True)
class Source:
    """A passage of a document.

    Attributes:
        document: The document's id, which in a folder is its path.
        page: The page or slide, if the file has them.
        heading: The document's title and the headings above the passage.
        passage: Its text.
        line: The line on which it starts, in a text file.

    Example:
        >>> from parl.episode import Source
        >>> Source("acme.pdf", 3, "Acme > Terms", "Lead time: 12 days").place
        'acme.pdf, page 3'
    """

    document: str
    page: int | None
    heading: str
    passage: str
    line: int | None = None

    @property
    def place(self) -> str:
        """The document and the page or line, as text."""
        if self.page:
            return f"{self.document}, page {self.page}"
        return f"{self.document}, line {self.line}" if self.line else self.document


class Support(StrEnum):
    SUPPORTED = "supported"
    OTHER_SUBJECT = "other_subject"  # it was read, but in a passage that does not name its row
    UNSUPPORTED = "unsupported"
    EMPTY = "empty"  # it gives no value, as `not found` does
    CONFIRMED = "confirmed"  # these two are the user's word, given in the server's page
    CORRECTED = "corrected"


class WhyEmpty(StrEnum):
    NO_DOCUMENT = "no_document"
    AMBIGUOUS = "ambiguous"
    NOTHING_FOUND = "nothing_found"
    DOUBTFUL = "doubtful"
    UNFINISHED = "unfinished"  # a budget or a failure stopped its reading

    @property
    def words(self) -> str:
        return {
            WhyEmpty.NO_DOCUMENT: "no document for this row",
            WhyEmpty.AMBIGUOUS: "the name is ambiguous",
            WhyEmpty.NOTHING_FOUND: "nothing found",
            WhyEmpty.DOUBTFUL: "found but doubtful",
            WhyEmpty.UNFINISHED: "not finished",
        }[self]


@dataclass(frozen=True)
class Cell:
    """A value of an answer. One that is not in a table has an empty row and column.

    Attributes:
        row: The row's name.
        column: The column's heading.
        value: The words as the document has them, "yes" or "no", or "not found".
        support: Whether the value stands in a passage about its row.
        source: That passage. For an empty cell, the passage that came closest.
        type: The column's type.
        normalised: The value for computing: an ISO date, a number, a bool, a list or a text.
        unit: A number's unit.
        span: Where the words start and end in `source.passage`.
        confidence: From 0 to 1, if the worker gives one.
        why_empty: Why there is no value.
        note: More on that, such as the documents that an ambiguous name fits.
        worker: The worker that read it.
    """

    row: str
    column: str
    value: str
    support: Support
    source: Source | None = None
    type: ColumnType = "text"
    normalised: Normalised | None = None
    unit: str = ""
    span: tuple[int, int] | None = None
    confidence: float | None = None
    why_empty: WhyEmpty | None = None
    note: str = ""
    worker: str = ""

    @classmethod
    def unfinished(cls, row: str, column: str, cause: str = "") -> "Cell":
        """One whose reading was stopped. It is blank, since `not found` would be a finding."""
        return cls(row, column, "", Support.EMPTY, why_empty=WhyEmpty.UNFINISHED, note=cause)

    @property
    def is_marked(self) -> bool:
        """Whether it gives a value that no passage about its row has."""
        return self.support in (Support.OTHER_SUBJECT, Support.UNSUPPORTED)

    @property
    def is_checked(self) -> bool:
        """Whether the user has confirmed or corrected it."""
        return self.support in (Support.CONFIRMED, Support.CORRECTED)

    @property
    def words(self) -> str:
        """The text of its span. In a doubtful cell, that is the value which was held back."""
        return self.source.passage[slice(*self.span)] if self.source and self.span else ""

    @property
    def reason(self) -> str:
        """Why it is empty, in words."""
        return ": ".join(filter(None, [self.why_empty and self.why_empty.words, self.note]))


@dataclass(frozen=True)
class FilledTable:
    """What workers read and code assembled. Each row has a cell for each column.

    Attributes:
        key: The heading over the rows' names.
        columns: The other headings.
        names: The rows' names.
        rows: Their cells.
        notes: Sentences on the rows that a filter, count or sort could not judge.
    """

    key: str
    columns: list[str]
    names: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        """Row by row."""
        return [cell for row in self.rows for cell in row]

    @property
    def lines(self) -> list[list[str]]:
        """The header, and then each row's name and values."""
        pairs = zip(self.names, self.rows, strict=True)
        body = ([name, *(cell.value for cell in cells)] for name, cells in pairs)
        return [[self.key, *self.columns], *body]
