"""The limits of one episode."""

import sys

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

ANSWER_NOW = "\nThere is no time for more calls. Answer now."


class Budget(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    critical_steps: PositiveInt = Field(
        default=12,
        description="The most steps on an episode's longest path, where sub-agents that run "
        "together count as the slowest of them.",
    )
    subagents: NonNegativeInt = Field(
        default=16, description="The most sub-agents started. With 0, delegation is not offered."
    )
    cells: PositiveInt = Field(
        default=10_000, description="The most cells that `fill_table` may have workers read."
    )
    tokens: PositiveInt = Field(
        default=16_384, description="The most tokens sampled by all agents together."
    )
    seconds: PositiveFloat = Field(
        default=3600.0, description="Wall-clock time, including waits for a shared model."
    )
    modelled_seconds: NonNegativeFloat = Field(
        default=0.0, description="Time as `latency.*` models it. 0 is no limit."
    )
    turn_tokens: PositiveInt = Field(default=1024, description="The most tokens in one turn.")
    subagent_steps: PositiveInt = Field(
        default=8, description="Steps of one sub-agent, its reply included."
    )
    subagent_tokens: NonNegativeInt = Field(
        default=0,
        description="Tokens of one sub-agent, so that none holds up the rest. With 0, an equal "
        "share of what is left of `budget.tokens`.",
    )
    subagent_seconds: PositiveFloat = Field(
        default=1800.0, description="Wall-clock time of one sub-agent."
    )
    tool_seconds: PositiveFloat = Field(
        default=300.0, description="Wall-clock time of one tool call."
    )
    result_chars: PositiveInt = Field(
        default=8000,
        description="Characters of one tool result. The rest is replaced by `[cut: N more "
        "characters]`.",
    )
    warns: bool = Field(
        default=False,
        description="Tells an agent with one step left to answer, at the end of its last result.",
    )

    def lifted(self) -> "Budget":
        """With no limit on an episode's steps, sub-agents, tokens or modelled seconds."""
        counts = ("critical_steps", "subagents", "tokens", "subagent_steps")
        unlimited = {"modelled_seconds": 0.0, "subagent_tokens": 0}
        return self.model_copy(update=dict.fromkeys(counts, sys.maxsize) | unlimited)
