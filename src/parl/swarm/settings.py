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
    tools: list[DelegationTool] = Field(
        default=[],
        description="Any of `create_subagent`, `assign_task`, `assign_each`, `start_task` with "
        "`wait_for`, and `fill_table` with or without `decline`. If empty, the first three. A "
        "model at an endpoint then also gets `fill_table` if there is a corpus, and a local "
        "model on the default task family only the first two, which the starter has learned. So "
        "does the starter on a task family of your own.",
    )
    subagent_prompt: str = Field(
        default="",
        description="The system prompt of sub-agents that the orchestrator has not defined. The "
        "default asks for a one-line result.",
    )
    depth: Annotated[int, Field(ge=1, le=8)] = Field(
        default=1, description="Levels of sub-agents, up to 8."
    )
    row_references: bool = Field(
        default=False, description="Lets `assign_each` take an earlier result's rows as its items."
    )

    adapted_columns: list[str] = Field(
        default=[],
        description="The headings whose wording the orchestrator has learned, which `parl adapt` "
        "sets. If there are any, `--fill` asks the orchestrator, and other columns are worded as "
        "the plain loop words them.",
    )

    @model_validator(mode="after")
    def _tasks_can_be_collected(self) -> Self:
        if ("start_task" in self.tools) != ("wait_for" in self.tools):
            raise ValueError("tools needs start_task and wait_for together")
        if DECLINE in self.tools and FILL_TABLE not in self.tools:
            raise ValueError("tools needs fill_table beside decline")
        return self


class SingleSettings(BaseModel, frozen=True, extra="forbid"):
    notes: Literal["auto", "on", "off"] = Field(
        default="auto",
        description="`on` offers the tools `call_each` and `keep_note`, and `off` does not. "
        "`auto` is on wherever `assign_each` is offered.",
    )
    wave: PositiveInt = Field(
        default=20, description="Results of `call_each` that are shown at a time."
    )
    kept_turns: NonNegativeInt = Field(
        default=0, description="Turns that stay in the context after a note. 0 keeps all."
    )
