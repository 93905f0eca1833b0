"""The settings that name a user's tasks, tools and functions."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt

from parl.traits import Trait

# As `tasks.demonstration`: build them from the gold answers and the corpus.
FROM_GOLD = "gold"

Names = Annotated[
    list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class TaskSettings(BaseModel, frozen=True, extra="forbid"):
    train: Annotated[str, Trait.FILE] = Field(
        default="",
        description="The training tasks: a file, a function that returns rows, or a Hugging Face "
        "data set as `hf:NAME:CONFIG:SPLIT`.",
    )
    validation: Annotated[str, Trait.FILE] = Field(
        default="", description="The validation tasks. If empty, a tenth of the training questions."
    )
    test: Annotated[str, Trait.FILE] = Field(
        default="",
        description="The tasks of `parl eval`. If empty, another tenth of the training questions.",
    )
    split: Literal["kind", "all"] = Field(
        default="kind",
        description="With `kind`, the questions that are held out of `train` include each kind. "
        "With `all`, they are drawn without regard to kind.",
    )
    system_prompt: str = Field(
        default="",
        description="The orchestrator's system prompt. The default asks for the answer alone, "
        "with tables in Markdown. With a judge, it asks for a complete answer. With no tools and "
        "`budget.subagents=0`, there is none.",
    )
    score: Annotated[str, Trait.FUNCTION] = Field(
        default="",
        description="A function that scores an answer, or one of TRL's reward functions. The "
        "default is token F1, or the table score.",
    )
    demonstration: Annotated[str, Trait.FUNCTION] = Field(
        default="",
        description="A function that scripts the orchestrator for a warm start, or `gold` to "
        "build demonstrations from the answers.",
    )
    delegating: Literal["random", "splittable"] = Field(
        default="random",
        description="When the demonstrations from gold answers delegate: `random` in half of the "
        "tasks, and `splittable` whenever there are several rows.",
    )
    subagent_demonstration: Annotated[str, Trait.FUNCTION] = Field(
        default="", description="A function that scripts the sub-agents for a warm start."
    )
    single_demonstration: Annotated[str, Trait.FUNCTION] = Field(
        default="",
        description="A function that scripts the single agent, in half of the demonstrations.",
    )


class ToolSettings(BaseModel, frozen=True, extra="forbid"):
    shared: Annotated[Names, Trait.FUNCTION] = Field(
        default=[],
        description="Functions and MCP servers for both the orchestrator and its sub-agents.",
    )
    orchestrator: Annotated[Names, Trait.FUNCTION] = Field(
        default=[], description="Tools for the orchestrator only."
    )
    subagent: Annotated[Names, Trait.FUNCTION] = Field(
        default=[], description="Tools for the sub-agents only."
    )
    environment: Annotated[str, Trait.FUNCTION] = Field(
        default="", description="A function that opens a task's environment, or `openenv:URL`."
    )
    subagent_environment: Annotated[Literal["auto", "shared", "own"], Trait.EXPORTED] = Field(
        default="auto",
        description="Whether the orchestrator's environment is `shared`, or each sub-agent has "
        "its `own`. `auto` leaves that to the task family, and is usually `shared`.",
    )
    context: Annotated[Names, Trait.EXPORTED] = Field(
        default=[], description="The tool parameters that are hidden from the model."
    )
    calls_per_turn: Annotated[NonNegativeInt, Trait.EXPORTED] = Field(
        default=0,
        description="The most tool calls in a turn, to reproduce PARL's published setting. "
        "Delegation and the single agent are exempt. 0 sets no limit beyond the family's.",
    )
    corpus: Annotated[str, Trait.FILE] = Field(
        default="",
        description="Your documents, as a file or a folder. It adds the tools `search` and `read`.",
    )
    follow_links: Annotated[bool, Trait.RESUMABLE] = Field(
        default=False,
        description="Also read the corpus's links that lead out of it. An export does not keep "
        "this.",
    )
    corpus_for: Annotated[Literal["both", "orchestrator", "subagent", "tables"], Trait.EXPORTED] = (
        Field(
            default="both",
            description="Who gets `search` and `read`: `both` roles, the `orchestrator` or the "
            "`subagent`. With `tables`, only `fill_table` reads the corpus.",
        )
    )
    search: Annotated[Literal["passages", "pages"], Trait.EXPORTED] = Field(
        default="passages", description="Whether a search ranks `passages` or whole `pages`."
    )
    search_results: Annotated[PositiveInt, Trait.EXPORTED] = Field(
        default=5, description="Hits for each query."
    )
    snippet_chars: Annotated[PositiveInt, Trait.EXPORTED] = Field(
        default=400, description="Characters shown of each hit."
    )
    page_chars: Annotated[PositiveInt, Trait.EXPORTED] = Field(
        default=2000, description="Characters in one page of `read`."
    )
