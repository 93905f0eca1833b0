"""Modelled seconds: what a server with a prefix cache and room for every agent would take."""

from itertools import takewhile
from operator import eq

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat

from parl.episode import Transcript, Turn


class Latency(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    turn_seconds: NonNegativeFloat = Field(default=0.2, description="Fixed seconds for each turn.")
    input_rate: PositiveFloat = Field(default=5000.0, description="Tokens read in a second.")
    output_rate: PositiveFloat = Field(default=50.0, description="Tokens written in a second.")
    tool_seconds: NonNegativeFloat = Field(default=1.0, description="Seconds for each tool call.")

    def faster(self, speed: float) -> "Latency":
        rates = {"input_rate": self.input_rate * speed, "output_rate": self.output_rate * speed}
        return self.model_copy(update=rates)

    def of_turn(self, before: Transcript, turn: Turn) -> float:
        """Reading and writing the turn that follows `before`, without its calls."""
        reading = _new_input(before, turn) / self.input_rate
        return self.turn_seconds + reading + turn.tokens / self.output_rate


def _new_input(before: Transcript, turn: Turn) -> int:
    """A rewritten context is read again from its first change."""
    if not before.turns:
        return turn.input_tokens
    first, last = before.turns[0], before.turns[-1]
    if turn.context_ids:
        pairs = zip(before.token_ids if last.kept_turns else (), turn.context_ids, strict=False)
        return len(turn.context_ids) - sum(1 for _ in takewhile(lambda two: eq(*two), pairs))
    # An endpoint gives only counts. Its earlier thinking may be gone from the prompt.
    known = first.input_tokens if last.kept_turns else last.input_tokens + last.tokens
    return max(turn.input_tokens - known, 0)
