"""The settings for how an orchestrator delegates, and for how one agent works alone."""

from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt


class DelegationSettings(BaseModel, frozen=True, extra="forbid"):
    # With none named, an orchestrator at an endpoint has all three, and any other the first two.
    tools: list[Literal["create_subagent", "assign_task", "assign_each"]] = []
    subagent_prompt: str = ""


class SingleSettings(BaseModel, frozen=True, extra="forbid"):
    notes: Literal["auto", "on", "off"] = "auto"  # auto is on wherever `assign_each` is offered
    wave: PositiveInt = 20
    kept_turns: NonNegativeInt = 0
