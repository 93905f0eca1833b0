"""One sheet of any format as cells in their places, and a change to one of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from parl.files.sheet_layout import Area, Layout, Place


@dataclass(eq=False)
class Page(Layout):
    title: str = ""
    rows: dict[int, dict[int, str]] = field(default_factory=dict)  # without the empty cells
    bold_rows: set[int] = field(default_factory=set)
    notes: dict[Place, str] = field(default_factory=dict)
    # A number or a date as its format shows it.
    spell: Callable[[Place], str] = lambda place: ""

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> Self:
        filled = ({at: text for at, text in enumerate(row) if text} for row in rows)
        return cls(rows={number: cells for number, cells in enumerate(filled) if cells})

    @cached_property
    def width(self) -> int:
        return 1 + max(map(max, self.rows.values()), default=-1)

    @cached_property
    def merged(self) -> dict[Place, Area]:
        height = 1 + max([*self.rows, *(area.rows.start for area in self.merges)], default=0)
        return {
            place: area
            for area in self.merges
            for place in area.places(max(height, area.rows.start + 1000), self.width)
        }

    def text(self, place: Place) -> str:
        return self.rows.get(place[0], {}).get(place[1], "")

    def is_hidden(self, place: Place) -> bool:
        return place[0] in self.hidden_rows or place[1] in self.hidden_columns

    def shown(self, place: Place) -> str:
        """On one line. Every cell of a merge shows its first."""
        place = self.merged[place].first if place in self.merged else place
        return " ".join((self.spell(place) or self.text(place)).split())

    def dense(self) -> list[list[str]]:
        """For another format, where a formula without a saved result is kept as its text."""
        height = 1 + max([*self.rows, *(row for row, _ in self.uncalculated)], default=-1)
        width = max([self.width, *(at + 1 for _, at in self.uncalculated)])
        rows = [[self.text((row, at)) for at in range(width)] for row in range(height)]
        for row, at in self.uncalculated:
            rows[row][at] = self.formulas[row, at]
        return rows


class Edit(NamedTuple):
    """What is None stays as it is. An empty text or note removes the one that is there."""

    text: str | None = None
    note: str | None = None
    is_doubtful: bool | None = None
    fill: str = ""  # the cell's own, which it gets back once it is no longer doubtful
    day: str = ""  # the text as an ISO date, for a cell that is formatted as one


class Stored(NamedTuple):
    """What became of an edit."""

    text: str  # as the cell now reads
    fill: str  # its own, if it has now been coloured


Edits = Mapping[Place, Edit]
