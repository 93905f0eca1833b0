"""A memory that one episode's sub-agents share, after Learning to Share (arXiv 2602.05965)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate

from parl.episode import Call, Note, Transcript, Turn

# Whether to admit a call's result, given its turn's number and a seed for any draw.
MemoryGate = Callable[[Call, int, int], bool]

SHARED = "\nShared: "
# So much of a note must be quoted for it to count as read.
_QUOTED_CHARS = 60


def admit_all(call: Call, turn: int, seed: int) -> bool:
    return True


@dataclass
class _Reader:
    seen: set[str] = field(default_factory=set)  # its own results as well
    unquoted: list[Note] = field(default_factory=list)


class SharedMemory:
    """Admitted tool results reach the other sub-agents at the end of their next result."""

    def __init__(self, gate: MemoryGate, most_chars: int) -> None:
        """Notes beyond `most_chars` in one result wait for the next."""
        self._gate = gate
        self._most_chars = most_chars
        self._notes: dict[str, Note] = {}
        self._readers: dict[int, _Reader] = {}

    def exchange(self, agent: Transcript, seed: int) -> None:
        """Offer the results of the agent's last turn, and add to them what is new to it."""
        reader = self._readers.setdefault(id(agent), _Reader())
        calls = agent.turns[-1].calls
        for index, call in enumerate(calls):
            if call.result and not call.failed:
                reader.seen.add(call.result)
                if call.result not in self._notes:
                    admitted = self._gate(call, len(agent.turns), seed + index)
                    call.note = Note(call.result, admitted)
                    if admitted:
                        self._notes[call.result] = call.note
        unseen = [note for text, note in self._notes.items() if text not in reader.seen]
        ends = accumulate(len(note.text) for note in unseen)
        new = unseen[: max(sum(end <= self._most_chars for end in ends), 1)]
        reader.seen.update(note.text for note in new)
        reader.unquoted += new
        calls[-1].result = (calls[-1].result or "") + "".join(SHARED + note.text for note in new)

    def count_reads(self, agent: Transcript, turn: Turn) -> None:
        reader = self._readers.setdefault(id(agent), _Reader())
        written, unquoted = turn.reasoning + turn.text, []
        for note in reader.unquoted:
            if note.text[:_QUOTED_CHARS] in written:
                note.reads += 1
            else:
                unquoted.append(note)
        reader.unquoted = unquoted
