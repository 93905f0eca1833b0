"""What one agent sees of many results: a wave at a time, with the earlier ones dropped."""

from collections import deque
from dataclasses import dataclass

from parl.episode import Call, Transcript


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

    def show(self, call: Call) -> None:
        """Answer a `call_each` whose calls have all ended."""
        size = self._waves.size
        self._unread += call.each[size:]
        self._answer(call, call.each[:size])

    def turn_page(self, call: Call, agent: Transcript) -> None:
        """Answer a call of the agent's last turn with the next wave, and drop all before it."""
        in_context = len(agent.in_context)
        agent.turns[-1].kept_turns = min(self._waves.kept_turns or in_context, in_context)
        size = min(self._waves.size, len(self._unread))
        self._answer(call, [self._unread.popleft() for _ in range(size)])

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
