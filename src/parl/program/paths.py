"""Which earlier replies a request waited for, and so where on the critical path it begins.

Only the order of events and their texts count, never a time. Among requests that ran together the
machine decides the order, so there a quotation says who waited for whom.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from parl.episode import Call
from parl.program.exchanges import Exchange, Path


class Paths:
    def __init__(self, lead: str, tool_seconds: float) -> None:
        self._lead, self._tool_seconds = lead, tool_seconds
        self._open: set[Exchange] = set()
        self._ended: list[Exchange] = []  # since the lead last asked with nothing else open
        self._overlapped = False  # since then too
        self.last_on_top: Exchange | None = None  # of those that were answered

    def begin(self, own: Exchange) -> None:
        """Says whether it is the orchestrator's, what it serves, and where it begins."""
        is_quiet, last = not self._open, self.last_on_top
        is_beside = any(other.is_on_top for other in self._open)
        if own.parent:
            own.is_on_top = own.parent.is_on_top and not is_beside
        else:
            self._find_call(own)
            serves_one_of_many = own.serves and len(own.serves[0].calls) > 1
            own.is_on_top = own.role == self._lead and not (serves_one_of_many or is_beside)
        own.begins = reduce(Path.joined, self._waits(own), Path())
        if own.is_on_top and is_quiet:
            self._ended, self._overlapped = [], False
        # What began beside the lead, such as a guardrail, says nothing about its workers.
        self._overlapped |= any(
            other.role == own.role or (last and not other.is_on_top and other.asked > last.answered)
            for other in self._open
        )
        self._open.add(own)

    def end(self, own: Exchange) -> None:
        self._open.discard(own)
        if own.turn:
            self._ended.append(own)
            self.last_on_top = own if own.is_on_top else self.last_on_top

    def _find_call(self, own: Exchange) -> None:
        """Among the calls that still lack their results, one with its arguments in the prompt."""
        fits = [
            (sum(len(text) for text in _texts(call) if text in own.given), other, number)
            for other in self._ended
            if not other.child
            for number, call in enumerate(other.calls)
        ]
        best = max(fits, key=lambda fit: (fit[0], fit[2] not in fit[1].served), default=None)
        if best and best[0]:
            own.serves = best[1:]
            own.is_first_for_its_call = best[2] not in best[1].served
            best[1].served.add(best[2])

    def _waits(self, own: Exchange) -> Iterator[Path]:
        yield from (cause.ends for cause in self._causes(own))
        if parent := own.parent:
            # Workers whose prompts hold no argument may have served the other calls.
            later = {one.first for one in self._ended if one.first.asked > parent.answered}
            unnamed = sum(not one.serves for one in later) if parent.is_on_top else 0
            has_tools = len(parent.served) + unnamed < len(parent.calls)
            yield parent.ends.plus(Path(0, 0, has_tools * self._tool_seconds))
        if own.is_on_top and self.last_on_top:
            yield self.last_on_top.ends

    def _causes(self, own: Exchange) -> Sequence[Exchange]:
        ended, parent = self._ended, own.parent
        if not self._overlapped:
            return ended
        if parent:
            later = [one for one in ended if one.asked > parent.answered]
            started = (one for one in later if own.is_on_top and one.first.asked > parent.answered)
            served = (one for one in later if one.first.serves and one.first.serves[0] is parent)
            return [*started, *served, *_quoted(own, later)]
        if own.is_on_top and not self._open:
            return ended
        if quoted := _quoted(own, ended):
            return quoted
        if own.serves and (own.is_first_for_its_call or self._open):
            return own.serves[:1]
        return ended[-1:] if self._open else ended


def _quoted(own: Exchange, others: Sequence[Exchange]) -> list[Exchange]:
    """Of those that gave the same reply, the earliest on the path."""
    by_reply = {one.reply: one for one in sorted(others, key=lambda one: one.ends, reverse=True)}
    return [one for reply, one in by_reply.items() if reply and reply in own.given]


def _texts(call: Call) -> Iterator[str]:
    waiting: list[Any] = [call.arguments]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        else:
            yield str(value).strip()
