"""Text that an answer can include by reference, so that its writer need not copy it.

{{1}}                      the first `assign_each` call's replies: a row `item | reply` for each
{{1: Chad}}                one item's reply alone
{{1 except Chad | Mali}}   all rows but those
{{notes}}                  the agent's notes, in order
{{results}}                the results of its latest tool calls; those of `call_each` as such rows
"""

import re
from collections.abc import Sequence

from parl.episode import Call

MISSING = "(missing)"

_REFERENCE = re.compile(r"\{\{ ?(\d{1,6}|notes|results)(?:(:| except )([^{}]*))? ?\}\}")


class References:
    """What one agent can refer to."""

    def __init__(self) -> None:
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

    def _text_of(self, found: re.Match[str]) -> str:
        name, selector, selected = found.groups()
        if name == "notes":
            return "\n".join(self.notes)
        if name == "results":
            return "\n".join(rows(call.each) or call.result or "" for call in self.results)
        if (call := self._calls.get(name)) is None:
            return found[0]
        if selector == ":":
            replies = {_key(part.item): _cells(part) for part in call.each}
            return replies.get(_key(selected), found[0])
        left_out = set(map(_key, (selected or "").split("|")))
        return rows([part for part in call.each if _key(part.item) not in left_out])


def rows(parts: Sequence[Call], with_errors: bool = False) -> str:
    """A Markdown table's rows: each item, then its reply."""
    return "\n".join(
        " | ".join([_one_line(part.item).replace("|", "\\|"), _cells(part, with_errors)])
        for part in parts
    )


def _cells(part: Call, with_errors: bool = False) -> str:
    if part.failed and not with_errors:
        return MISSING
    return _one_line(part.result).strip("| ")


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _key(item: str | None) -> str:
    return _one_line(item).casefold()
