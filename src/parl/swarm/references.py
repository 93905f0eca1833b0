"""Text that an answer can include by reference, so that its writer need not copy it.

{{1}}                      the first `assign_each` call's replies: a row `item | reply` for each
{{1: Chad}}                one item's reply alone
{{1 except Chad | Mali}}   all rows but those
{{1 joined}}               the replies alone, with their lines as they are
{{notes}}                  the agent's notes, in order
{{results}}                the results of its latest tool calls; those of `call_each` as such rows

With `delegation.row_references`, any of these can also be an item of a fan-out, and then stands
for its lines.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import TypeAdapter

from parl.episode import Call
from parl.swarm.tools import ToolError

MISSING = "(missing)"

ROWS_AS_ITEMS = (
    "The item {{results}} stands for every row of your latest tool results, also those that were "
    "cut, and {{1}} for that reference's rows. {{1 joined}} is its replies alone, line by line."
)

_REFERENCE = re.compile(r"\{\{ ?(\d{1,6}|notes|results)(?:(:| except | joined)([^{}]*))? ?\}\}")
_LIST = TypeAdapter(list[str])
_VALUE_WITH_BARS = re.compile(r"(?m):[*_]* ([^\n;:|]+(?:\|[^\n;:|]+)+)(?=;|$)")


class References:
    """What one agent can refer to."""

    def __init__(self, as_items: bool = False) -> None:
        self._as_items = as_items
        self._whole: dict[int, str] = {}  # by a call's `id`, its result before it was cut
        self.notes: list[str] = []
        self.results: list[Call] = []
        self._calls: dict[str, Call] = {}

    def add(self, call: Call) -> str:
        """The reference that stands for the replies to this call."""
        number = str(len(self._calls) + 1)
        self._calls[number] = call
        return f"{{{{{number}}}}}"

    def expand(self, answer: str) -> str:
        """In one pass, so that a reply is never read as a reference. Unknown ones stay as text."""
        return _REFERENCE.sub(self._text_of, answer)

    def keep_whole(self, call: Call, result: str) -> None:
        if self._as_items:
            self._whole[id(call)] = result.encode(errors="replace").decode()

    def forget_whole(self) -> None:
        self._whole.clear()

    def items(self, written: list[str]) -> dict[str, bool]:
        """Each distinct item, and whether a reference stood for it."""
        items: dict[str, bool] = {}
        for item in map(str.strip, written):
            if not (self._as_items and (found := _REFERENCE.fullmatch(item))):
                items.setdefault(item, False)
            elif own := [row for line in self._lines_of(found) if (row := line.strip("| \t"))]:
                items |= dict.fromkeys(own, True)
            else:
                raise ToolError(f"{item} has no rows")
        return items

    def _lines_of(self, found: re.Match[str]) -> Iterator[str]:
        if found[1] != "results":
            yield from self._text_of(found).replace(found[0], "").splitlines()
            return
        for part in (part for call in self.results for part in call.parts if not part.failed):
            yield from _listed(self._whole[id(part)])

    def _text_of(self, found: re.Match[str]) -> str:
        name, selector, selected = found.groups()
        if name == "notes":
            return "\n".join(self.notes)
        if name == "results":
            return "\n".join(rows(call.each) or call.result or "" for call in self.results)
        if (call := self._calls.get(name)) is None:
            return found[0]
        if selector == ":":
            reply = next(map(_cells, _named(selected, call.each)), found[0])
            return reply if "|" in found.string else reply.replace("\\|", "|")
        if selector == " joined":
            return "\n".join(
                rows([part]) if part.failed else part.result or "" for part in call.each
            )
        names = selected.split("|") if selected else []
        left_out = {part.item for name in names for part in _named(name, call.each)}
        return rows([part for part in call.each if part.item not in left_out])


def rows(parts: Sequence[Call], with_errors: bool = False) -> str:
    """A Markdown table's rows: each item, then its reply."""
    return "\n".join(f"{_item(part)} | {_cells(part, with_errors)}" for part in parts)


def _item(part: Call) -> str:
    """A row keeps its cells, so that a second fan-out adds columns to the first one's table."""
    return _one_line(part.item) if part.item_is_row else _one_line(part.item).replace("|", "\\|")


def _listed(result: str) -> list[str]:
    """A tool that returns a list shows it as JSON. Numbers keep their digits: 1.10 is not 1.1."""
    with suppress(ValueError, RecursionError):
        return _LIST.validate_python(json.loads(result, parse_int=str, parse_float=str))
    return result.splitlines()


def _cells(part: Call, with_errors: bool = False) -> str:
    if part.failed and not with_errors:
        return MISSING
    reply = _one_line(part.result).strip("| ")
    # A value that the documents write with a bar, as in `Modes: road | rail`, is one cell.
    calls = part.subagent.parts if part.subagent and "|" in reply else []
    passages = (source.passage for call in calls for source in call.sources or ())
    values = {
        _one_line(value).rstrip(".") for own in passages for value in _VALUE_WITH_BARS.findall(own)
    }
    for value in sorted(values, key=len, reverse=True):
        reply = reply.replace(value, value.replace("|", "\\|"))
    return reply


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _named(name: str, parts: Sequence[Call]) -> list[Call]:
    """Letter case counts only where it tells items apart."""
    name = _one_line(name)
    like = [part for part in parts if _one_line(part.item).casefold() == name.casefold()]
    return [part for part in like if _one_line(part.item) == name] or like
