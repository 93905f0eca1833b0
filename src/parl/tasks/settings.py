"""The settings that name a user's tasks, tools and functions."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, NonNegativeInt, PositiveInt

# As `tasks.demonstration`: build them from the gold answers and the corpus.
FROM_GOLD = "gold"

Names = Annotated[
    list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class TaskSettings(BaseModel, frozen=True, extra="forbid"):
    train: str = ""
    validation: str = ""
    test: str = ""
    system_prompt: str = ""
    score: str = ""
    demonstration: str = ""
    subagent_demonstration: str = ""
    single_demonstration: str = ""


class ToolSettings(BaseModel, frozen=True, extra="forbid"):
    shared: Names = []
    orchestrator: Names = []
    subagent: Names = []
    context: Names = []
    calls_per_turn: NonNegativeInt = 0
    corpus: str = ""
    corpus_for: Literal["both", "orchestrator", "subagent"] = "both"
    search: Literal["passages", "pages"] = "passages"
    search_results: PositiveInt = 5
    snippet_chars: PositiveInt = 400
    page_chars: PositiveInt = 2000
