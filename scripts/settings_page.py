"""Writes docs/reference/settings.md from the settings' fields: python scripts/settings_page.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from parl.config.agents import ModelRef
from parl.config.recipes import read_recipe
from parl.config.settings import Settings

PAGE = Path(__file__).parents[1] / "docs/reference/settings.md"
OPENING = """\
<!-- Written by scripts/settings_page.py. To change a row, change its field's description. -->
# Settings

Settings come from a [recipe](recipes.md) or a TOML file, and `--set key=value` overrides one.
A file names only what differs from the defaults. It inherits from no recipe, so to build on one,
copy it or a run's `config.toml`. Where the default recipe, `geo`, has another value, that is shown
in brackets.

An unknown key or an invalid value is refused before any work starts, with the nearest valid key.
A file must be UTF-8, or UTF-16 with a byte order mark, and at most 1 MiB and 16 levels deep.
Relative paths and your modules are looked for beside the file, then in the working directory.
A run stores their absolute paths.
"""
FIRST = """
    model.name model.lora_rank model.context_length subagent.model
    tasks.train tasks.test tasks.score tools.shared tools.corpus delegation.tools
    budget.critical_steps budget.subagents budget.tokens reward.steps_weight warm_start.before_rl
    train.updates train.tasks train.group_size train.learning_rate seed
"""
# By heading: the tables of settings under it, and what comes before them.
SECTIONS = {
    "Start here": ("", "These twenty matter first. The sections below have all the others."),
    "Tasks and tools": (
        "task_family program tasks tools",
        "See [Your own work](../guides/own-work.md) and [Task files](task-files.md).",
    ),
    "Any model": (
        "ROLE",
        "`ROLE` is `model` (the orchestrator), `subagent`, `late_subagent`, `worker.NAME`, "
        "`teacher` or `judge`. See [Models](../guides/models.md).",
    ),
    "The orchestrator and its sub-agents": (
        "model subagent worker endpoints",
        "Each `[worker.NAME]` table is a kind of sub-agent, or a reader of a table's cells.",
    ),
    "Delegating and working alone": (
        "delegation single latency",
        "[The method](method.md) describes the swarm, the single agent and modelled seconds.",
    ),
    "Budgets": (
        "budget",
        "These limit each episode. For an endpoint with no recipe or file, the defaults rise to "
        "100 sub-agents, 409,600 tokens and 4,096 tokens in a turn.",
    ),
    "The judge and spending": (
        "judge spending tool",
        "A judge is a model at `judge.endpoint` that scores answers. "
        "See [Spending](../guides/spending.md) for prices, rates and caches.",
    ),
    "Reward and loss": (
        "reward loss",
        "[Rewards](rewards.md) defines each term, and [the method](method.md) defines the loss.",
    ),
    "Training and evaluation": ("train eval track sampler", ""),
    "Cluster": (
        "cluster",
        "See [Scaling](../guides/scaling.md). All of these may change when a run is resumed.",
    ),
    "Warm start": (
        "warm_start teacher starter",
        "The supervised warm start (SFT) learns from demonstrations. These come from your "
        "scripts, or are the successful episodes of a model at `teacher.endpoint`, without its "
        "thinking. In `make-tasks`, the teacher writes questions. If `model.name` names a "
        "starter, the warm start builds a tiny model as `starter.*` describes.",
    ),
    "Related papers": (
        "signal memory late_subagent",
        "Each of these is off by default. See [the papers](papers.md).",
    ),
}
HEADINGS = {table: title for title, (tables, _) in SECTIONS.items() for table in tables.split()}


class Setting(NamedTuple):
    key: str
    field: FieldInfo
    owner: type[BaseModel]  # the class that declares it

    @property
    def heading(self) -> str:
        if self.key in FIRST.split():
            return "Start here"
        if self.owner.__module__.startswith("parl.papers"):
            return "Related papers"
        return HEADINGS[self.key.partition(".")[0]]


def settings_of(schema: type[BaseModel], prefix: str = "") -> Iterator[Setting]:
    for name, field in schema.model_fields.items():
        kind, key = field.annotation, prefix + name
        if get_origin(kind) is dict:
            kind, key = get_args(kind)[1], f"{key}.NAME"
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from settings_of(kind, f"{key}.")
        else:
            owner = next(base for base in schema.__mro__ if name in base.__annotations__)
            yield Setting(key, field, owner)


def code(value: Any) -> str:
    """As `--set` takes it."""
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def row(setting: Setting, recipe: dict[str, Any]) -> str:
    key, field, _ = setting
    default = field.get_default(call_default_factory=True)
    in_recipe = f" ({code(recipe[key])})" if recipe.get(key, default) != default else ""
    meaning = field.description
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    if any(code(choice) not in meaning for choice in choices if choice != default):
        meaning += f" One of {', '.join(map(code, choices))}."
    return f"| `{key}` | {code(default)}{in_recipe} | {meaning} |"


def page() -> str:
    own = [setting for setting in settings_of(Settings) if setting.owner is not ModelRef]
    settings, recipe = [*own, *settings_of(ModelRef, "ROLE.")], read_recipe("geo")
    order = {key: place for place, key in enumerate(FIRST.split())}
    settings.sort(key=lambda setting: order.get(setting.key, 0))
    parts = [OPENING.strip()]
    for heading, (_, introduction) in SECTIONS.items():
        rows = [row(setting, recipe) for setting in settings if setting.heading == heading]
        table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows])
        parts += filter(None, [f"## {heading}", introduction, table])
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
