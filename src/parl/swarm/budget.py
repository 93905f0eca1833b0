"""The limits of one episode."""

import sys

from pydantic import BaseModel, PositiveFloat, PositiveInt


class Budget(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    critical_steps: PositiveInt = 12
    subagents: PositiveInt = 16
    tokens: PositiveInt = 16_384  # sampled by all agents together
    seconds: PositiveFloat = 3600.0
    turn_tokens: PositiveInt = 1024
    subagent_steps: PositiveInt = 8
    subagent_seconds: PositiveFloat = 1800.0
    tool_seconds: PositiveFloat = 300.0


# Only the deadlines and the model's context still end an episode.
UNLIMITED = Budget(
    critical_steps=sys.maxsize,
    subagents=sys.maxsize,
    tokens=sys.maxsize,
    subagent_steps=sys.maxsize,
)
