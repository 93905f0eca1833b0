"""The settings that name a user's tasks, tools and functions."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, NonNegativeInt, PositiveInt

from parl.traits import Trait

# As `tasks.demonstration`: build them from the gold answers and the corpus.
FROM_GOLD = "gold"

Names = Annotated[
    list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class TaskSettings(BaseModel, frozen=True, extra="forbid"):
    train: Annotated[str, Trait.FILE] = ""
    validation: Annotated[str, Trait.FILE] = ""
    test: Annotated[str, Trait.FILE] = ""
    system_prompt: str = ""
    score: Annotated[str, Trait.FUNCTION] = ""
    demonstration: Annotated[str, Trait.FUNCTION] = ""
    delegating: Literal["random", "splittable"] = "random"
    subagent_demonstration: Annotated[str, Trait.FUNCTION] = ""
    single_demonstration: Annotated[str, Trait.FUNCTION] = ""


class ToolSettings(BaseModel, frozen=True, extra="forbid"):
    shared: Annotated[Names, Trait.FUNCTION] = []
    orchestrator: Annotated[Names, Trait.FUNCTION] = []
    subagent: Annotated[Names, Trait.FUNCTION] = []
    environment: Annotated[str, Trait.FUNCTION] = ""
    subagent_environment: Annotated[Literal["auto", "shared", "own"], Trait.EXPORTED] = "auto"
    context: Annotated[Names, Trait.EXPORTED] = []
    calls_per_turn: Annotated[NonNegativeInt, Trait.EXPORTED] = 0
    corpus: Annotated[str, Trait.FILE] = ""
    follow_links: Annotated[bool, Trait.RESUMABLE] = False
    corpus_for: Annotated[Literal["both", "orchestrator", "subagent", "tables"], Trait.EXPORTED] = (
        "both"
    )
    search: Annotated[Literal["passages", "pages"], Trait.EXPORTED] = "passages"
    search_results: Annotated[PositiveInt, Trait.EXPORTED] = 5
    snippet_chars: Annotated[PositiveInt, Trait.EXPORTED] = 400
    page_chars: Annotated[PositiveInt, Trait.EXPORTED] = 2000
