"""The wording of geo's questions, both ways."""

from dataclasses import dataclass
from enum import Enum

from parl.toys.geo.atlas import SEPARATOR


class Form(Enum):
    """What is asked for, and the words around the fields."""

    TABLE = ("Tabulate the ", " for each city: ")
    NEIGHBOURS = ("Tabulate the ", " for each neighbour of the country of this city: ")
    ROW = ("Report the ", " for this place: ")
    VALUE = ("Find the ", " of this city: ")


# The first column of the forms that are answered with a table.
KEYS = {Form.TABLE: "city", Form.NEIGHBOURS: "country"}


@dataclass(frozen=True)
class Query:
    """Follow `path` from each row's place: every look-up starts at the value of the one before."""

    form: Form
    path: tuple[str, ...]
    places: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        """Of the table that answers it. A field that comes again is numbered."""
        counts = [self.path[: end + 1].count(field) for end, field in enumerate(self.path)]
        fields = [f"{f} {n}" if n > 1 else f for f, n in zip(self.path, counts, strict=True)]
        return [KEYS[self.form], *fields]

    def __str__(self) -> str:
        before, after = self.form.value
        if self.form is Form.VALUE:
            fields = " of the ".join(reversed(self.path))
        else:
            fields = " and its ".join(self.path)
        return before + fields + after + SEPARATOR.join(self.places)

    @staticmethod
    def parse(text: str) -> "Query":
        form = next(f for f in Form if text.startswith(f.value[0]) and f.value[1] in text)
        before, after = form.value
        fields, _, places = text.removeprefix(before).partition(after)
        path = fields.split(" of the ")[::-1] if form is Form.VALUE else fields.split(" and its ")
        return Query(form, tuple(path), tuple(places.split(SEPARATOR)))
