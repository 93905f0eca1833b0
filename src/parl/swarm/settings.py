"""The settings for how an orchestrator delegates, and for how one agent works alone."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

FILL_TABLE, DECLINE = "fill_table", "decline"
DelegationTool = Literal[
    "create_subagent",
    "assign_task",
    "assign_each",
    "start_task",
    "wait_for",
    "fill_table",
    "decline",
]


class DelegationSettings(BaseModel, frozen=True, extra="forbid"):
    # With none named, an orchestrator has the first two, and at an endpoint the first three, with
    # fill_table if there is a corpus.
    tools: list[DelegationTool] = []
    subagent_prompt: str = ""
    depth: Annotated[int, Field(ge=1, le=8)] = 1
    row_references: bool = False

    @model_validator(mode="after")
    def _tasks_can_be_collected(self) -> Self:
        if ("start_task" in self.tools) != ("wait_for" in self.tools):
            raise ValueError("tools needs start_task and wait_for together")
        if DECLINE in self.tools and FILL_TABLE not in self.tools:
            raise ValueError("tools needs fill_table beside decline")
        return self


class SingleSettings(BaseModel, frozen=True, extra="forbid"):
    notes: Literal["auto", "on", "off"] = "auto"  # auto is on wherever `assign_each` is offered
    wave: PositiveInt = 20
    kept_turns: NonNegativeInt = 0
