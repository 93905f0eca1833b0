"""The limits of one episode."""

import sys

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

ANSWER_NOW = "\nThere is no time for more calls. Answer now."


class Budget(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    critical_steps: PositiveInt = 12
    subagents: NonNegativeInt = 16  # with 0, delegating is not offered
    cells: PositiveInt = 10_000  # that `fill_table` may have workers read
    tokens: PositiveInt = 16_384  # sampled by all agents together
    seconds: PositiveFloat = 3600.0
    modelled_seconds: NonNegativeFloat = 0.0  # 0 is no limit
    turn_tokens: PositiveInt = 1024
    subagent_steps: PositiveInt = 8
    subagent_tokens: NonNegativeInt = 0  # with 0, an equal share of what is left
    subagent_seconds: PositiveFloat = 1800.0
    tool_seconds: PositiveFloat = 300.0
    result_chars: PositiveInt = 8000
    warns: bool = False  # an agent with one step left is told to answer

    def lifted(self) -> "Budget":
        """With no limit on an episode's steps, sub-agents, tokens or modelled seconds."""
        counts = ("critical_steps", "subagents", "tokens", "subagent_steps")
        unlimited = {"modelled_seconds": 0.0, "subagent_tokens": 0}
        return self.model_copy(update=dict.fromkeys(counts, sys.maxsize) | unlimited)
