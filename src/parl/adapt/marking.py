"""Whether a cell has the value that the user filled in."""

import re
from dataclasses import dataclass
from functools import cached_property

from parl.cells import Cell, ColumnType
from parl.corpus.words import words_of
from parl.tables.values import days_of, in_unit, read_value, typed_spans

Span = tuple[int, int]
_SPARE_WORDS = 6  # as in "the State of New York", for "New York"
_COST_OF_A_WRONG_VALUE = 0.5
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Wanted:
    """A cell of the examples. Its text is empty where the documents state no value."""

    text: str

    @cached_property
    def type(self) -> ColumnType:
        if self.text.casefold() in ("yes", "no", "true", "false"):
            return "yes/no"
        whole = [(0, len(self.text))]
        if typed_spans(self.text, "date") == whole and not self.text.isdigit():
            return "date"
        if typed_spans(self.text, "number") == whole:
            return "number"
        return "list" if self._items[1:] else "text"

    @cached_property
    def _items(self) -> list[list[str]]:
        """The words of each. Semicolons or lines part them, since names hold commas."""
        return [words for item in re.split("[;\n]", self.text) if (words := words_of(item))]

    def places(self, text: str) -> list[Span]:
        """Where the text has it, in any spelling. Of a list, from its first item to its last."""
        if self.type in ("date", "number"):
            spans = typed_spans(text, self.type) or []
            return [span for span in spans if self._equals(text[slice(*span)])]
        found = [_places_of(words, text) for words in self._items]
        if self.type == "text":
            return found[0] if found else []
        firsts = [spans[0] for spans in found if spans]
        return [(min(firsts)[0], max(firsts)[1])] if 2 * len(firsts) > len(found) else []

    def share_in(self, value: str) -> float:
        """1 if the value is right. A list gets the share of its items."""
        match self.type:
            case "yes/no":
                return read_value(value, "yes/no") == read_value(self.text, "yes/no")
            case "list":
                return sum(bool(_places_of(own, value)) for own in self._items) / len(self._items)
        spare = len(value.split()) - len(self.text.split())
        return spare <= _SPARE_WORDS and (bool(self.places(value)) or value == self.text)

    def is_met_by(self, cell: Cell) -> bool:
        """An empty cell is as good as "no", since documents seldom say what is not so."""
        if cell.why_empty:
            return self.text.casefold() in ("", "no", "false")
        return self.share_in(cell.value) == 1 if self.text else cell.normalised is False

    def nearness(self, cell: Cell) -> float:
        """The worker's confidence in the right value, whether that was shown or held back.
        A wrong value that is shown costs, since it is worse than an empty cell."""
        confidence = cell.confidence or 0.0
        if self.is_met_by(cell):
            return 1 - confidence if cell.why_empty else confidence
        share = self.share_in(cell.words if cell.why_empty else cell.value) if self.text else 0.0
        return confidence * share - _COST_OF_A_WRONG_VALUE * (not cell.why_empty)

    def _equals(self, words: str) -> bool:
        if self.type == "date":
            return bool(days_of(words) & days_of(self.text))
        own, theirs = read_value(self.text, "number"), read_value(words, "number")
        if not (own and theirs and isinstance(theirs.normalised, int | float)):
            return words == self.text
        has_unit = theirs.unit or not own.unit
        return (
            bool(has_unit) and in_unit(theirs.normalised, theirs.unit, own.unit) == own.normalised
        )


def _places_of(wanted: list[str], text: str) -> list[Span]:
    if wanted[0] not in words_of(text):
        return []
    found = [(word, each.span()) for each in _WORD.finditer(text) for word in words_of(each[0])]
    words = [word for word, _ in found]
    return [
        (found[at][1][0], found[at + len(wanted) - 1][1][1])
        for at in range(len(words))
        if words[at : at + len(wanted)] == wanted
    ]
