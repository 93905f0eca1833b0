"""The wording of geo's questions, both ways."""

from dataclasses import dataclass
from enum import Enum


class Form(Enum):
    """What is asked for, and the words around the fields."""

    TABLE = ("Tabulate the ", " for each city: ")
    ROW = ("Report the ", " for this city: ")
    VALUE = ("Find the ", " of this city: ")


@dataclass(frozen=True)
class Query:
    """Follow `path` from each city: every look-up starts at the value of the one before."""

    form: Form
    path: tuple[str, ...]
    cities: tuple[str, ...]

    def __str__(self) -> str:
        before, after = self.form.value
        if self.form is Form.VALUE:
            fields = " of the ".join(reversed(self.path))
        else:
            fields = " and its ".join(self.path)
        return before + fields + after + "; ".join(self.cities)

    @staticmethod
    def parse(text: str) -> "Query":
        form = next(form for form in Form if text.startswith(form.value[0]))
        before, after = form.value
        fields, _, cities = text.removeprefix(before).partition(after)
        path = fields.split(" of the ")[::-1] if form is Form.VALUE else fields.split(" and its ")
        return Query(form, tuple(path), tuple(cities.split("; ")))
