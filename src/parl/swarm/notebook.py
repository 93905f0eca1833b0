"""How one agent does wide work alone: many calls at once, read in waves, with notes kept."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from parl.episode import Call, Transcript
from parl.swarm.fan_out import Items, for_each
from parl.swarm.tools import Tool, ToolError


# These only declare what the model is told; `Notebook` and the loop carry them out.
def call_each(tool: str, arguments: dict[str, Any], items: list[str]) -> None:
    """Call a tool for each item, with {item} in the arguments replaced."""


def keep_note(text: str) -> None:
    """Keep a note, drop the results so far and show any that wait. In your answer, {{notes}}
    stands for all notes and {{results}} for the latest results."""


CALL_EACH = Tool(call_each)
KEEP_NOTE = Tool(keep_note)


@dataclass(frozen=True)
class Waves:
    size: int = 20  # items whose results are shown at a time
    kept_turns: int = 0  # that stay in the context after a note; 0 is all


class Notebook:
    """One agent's results that it has not been shown yet."""

    def __init__(self, waves: Waves) -> None:
        self._waves = waves
        self._unread: deque[Call] = deque()
        self._wave: list[Call] = []  # the latest, and the call that it answered
        self._shown_by: Call | None = None

    def spread(self, call: Call, tools: list[str], resolve: Items) -> list[Call]:
        """Give a `call_each` its calls, ready to be run."""
        given = CALL_EACH.check(call.arguments)
        if given["tool"] not in tools:
            raise ToolError(f"tool must be one of: {', '.join(tools)}")
        items = resolve(given["items"])
        call.each = [
            Call(given["tool"], own, item=item, item_is_row=items[item])
            for item, own in for_each(given["arguments"], list(items)).items()
        ]
        return call.each

    def show(self, call: Call) -> None:
        """Answer a `call_each` whose calls have all ended."""
        size = self._waves.size
        self._unread += call.each[size:]
        self._answer(call, call.each[:size])

    def keep(self, call: Call, agent: Transcript) -> str:
        """Answer a `keep_note` in the agent's last turn, and return the note."""
        note: str = KEEP_NOTE.check(call.arguments)["text"]
        in_context = len(agent.in_context)
        agent.turns[-1].kept_turns = min(self._waves.kept_turns or in_context, in_context)
        size = min(self._waves.size, len(self._unread))
        self._answer(call, [self._unread.popleft() for _ in range(size)])
        return note

    def make_room(self, agent: Transcript) -> bool:
        """Drop the earlier turns' results; or else put half the wave back; or else drop the older
        half of those turns. False if nothing is left to give up."""
        in_context = len(agent.in_context)
        if in_context > 1 and not agent.turns[-1].kept_turns:
            agent.turns[-1].kept_turns = in_context
        elif len(self._wave) > 1 and any(call is self._shown_by for call in agent.turns[-1].calls):
            assert self._shown_by
            half = len(self._wave) // 2
            self._unread.extendleft(reversed(self._wave[half:]))
            self._answer(self._shown_by, self._wave[:half])
        elif in_context > 1:
            agent.turns[-1].kept_turns = in_context // 2
        else:
            return False
        return True

    def _answer(self, call: Call, wave: list[Call]) -> None:
        self._shown_by, self._wave = call, wave
        shown = [f"## {part.item}\n{part.result}" for part in wave]
        waiting = [f"{len(self._unread)} more wait for keep_note"] if self._unread else []
        call.result = "\n".join(shown + waiting) or "kept"
