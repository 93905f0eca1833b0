"""What a command works on: settings, and perhaps a run folder and one of its checkpoints."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from parl.config.agents import AgentSettings
from parl.config.builtin import built_in_recipes
from parl.config.moved import check_same_tasks, followed, is_lost, is_on_disk
from parl.config.recipes import (
    Overrides,
    default_recipe,
    load_settings,
    read_recipe,
    settings_from,
    typed_overrides,
)
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.runs import migrations
from parl.runs.checkpoints import step_name
from parl.runs.folder import RunFolder
from parl.runs.settings import check_resumable, flatten
from parl.runs.shipped import folder_of, is_shipped
from parl.spending.accounts import Accounts
from parl.swarm.secrets import without_secrets
from parl.swarm.settings import FILL_TABLE
from parl.tasks.family import TaskFamily
from parl.tasks.naming import COMMAND, MCP, Given


@dataclass(frozen=True)
class RunContext:
    """The one argument of evaluation, asking and export, which `find_run` makes.

    Without a checkpoint there is only the untrained model.
    """

    settings: Settings
    folder: RunFolder | None = None
    checkpoint: Path | None = None
    given: Given = field(default_factory=dict)
    # Those of the run that pays. Without them, spending counts towards the cap from nothing.
    run_accounts: Accounts | None = None
    # An export's, which gives a family the prompt and the tools that it was trained with.
    as_trained: Callable[[TaskFamily], TaskFamily] | None = None

    @cached_property
    def accounts(self) -> Accounts:
        return self.run_accounts or Accounts.open(self.settings.spending, self.home)

    @property
    def home(self) -> RunFolder | None:
        """The run's folder, if caches and traces may be written to it."""
        return None if self.folder and is_shipped(self.folder.path) else self.folder

    @property
    def lacks_a_corpus(self) -> bool:
        """Whether it answers only from the user's documents, and none are named."""
        return FILL_TABLE in self.settings.delegation_tools and not self.settings.tools.corpus

    @property
    def adapted_columns(self) -> list[str]:
        """Those that it has learned to word. On validation, the reader's plans read any other
        column of a sheet no better than its heading does."""
        is_start = self.checkpoint and self.checkpoint.name == step_name(0)
        return [] if is_start else self.settings.delegation.adapted_columns

    @property
    def swarm_checkpoint(self) -> Path | None:
        return None if self.settings.train.policy == "single" else self.checkpoint

    @property
    def single_checkpoint(self) -> Path | None:
        """The single agent's, if the run has trained one."""
        if self.settings.train.policy == "single":
            return self.checkpoint
        single = self.folder.single_baseline.checkpoints if self.folder else None
        return single.find("best") if single and any(single.steps()) else None

    @property
    def subagent(self) -> AgentSettings:
        """The sub-agents that the checkpoint was trained with. An export's settings name them."""
        if self.folder and self.checkpoint:
            return self.settings.subagent_of(self.checkpoint)
        return self.settings.subagent


@dataclass(frozen=True, kw_only=True)
class TrainingRun(RunContext):
    """The one argument of training, which `plan_run` makes."""

    resume: bool
    overrides: dict[str, Any]  # which a resumed run applies again
    spending: Path  # the ledger's file, which all the run's stages share

    @property
    def out(self) -> RunFolder:
        assert self.folder
        return self.folder


def plan_run(
    command: str, recipe: str | None, overrides: Overrides, out: Path, resume: bool
) -> TrainingRun:
    """A run to train, which has passed every check that needs no model.

    Without a recipe, a resumed run keeps its own settings, and a new one has the default.
    """
    folder, changes = RunFolder(out), typed_overrides(overrides)
    if resume and folder.exists and folder.config.exists():
        folder.check_usable(command, resume)
        stored = followed(migrations.run_settings(folder), folder)
        kept_changes = followed(folder.manifest().get("overrides", {}), folder)
        named = (read_recipe(recipe) if recipe else {}) | kept_changes | changes
        lost = (key for key in named if is_lost(key, stored.get(key)))
        found = {key: named[key] for key in lost if is_on_disk(key, named[key])}
        stored |= found
        before = settings_from(stored)
        kept = flatten(before.model_dump()) | changes
        changes = migrations.pinned_settings(folder) | kept_changes | changes
        settings = load_settings(recipe, changes) if recipe else settings_from(kept)
        if folder.has_begun:
            check_same_tasks(folder, settings)
        else:  # a judge that failed its check may be replaced
            before = before.model_copy(update={"judge": settings.judge})
        check_resumable(out, before, settings, "the recipe and --set")
    else:
        settings = load_settings(recipe or default_recipe(changes), changes)
        _check_trainable(settings)
        _check_keyless(settings)
        folder.check_usable(command, resume)
    accounts = Accounts.open(settings.spending, folder, kept=True)
    return TrainingRun(
        settings,
        folder,
        run_accounts=accounts,
        resume=resume,
        overrides=changes,
        spending=folder.spending,
    )


def find_run(source: str, checkpoint: str | None = None, overrides: Overrides = ()) -> RunContext:
    """What to evaluate, ask or export: a run folder, `builtin:NAME`, a recipe or a TOML file."""
    folder, changes = RunFolder(folder_of(source)), typed_overrides(overrides)
    if not folder.exists and (source.lower().endswith(".toml") or source in built_in_recipes()):
        if checkpoint:
            raise ParlError(f"--checkpoint needs a run folder, and {source} is not one")
        return RunContext(load_settings(source, changes))
    command = folder.manifest().get("command")
    if command not in ("train", "adapt", "warm-start"):
        raise ParlError(f"{source} was made by `parl {command}`, and holds no orchestrator")
    if changes.get("model.endpoint"):
        raise ParlError(f"{source} has its own model; use {folder.config} for its other settings")
    path = folder.checkpoints.find(checkpoint or "best")
    if path.name == step_name(0) and not checkpoint and any(folder.checkpoints.steps()):
        message = "RL did not improve validation in %s, so this is the model from before it"
        logging.getLogger("parl").warning(message, source)
    if command == "warm-start":
        return RunContext(load_settings(str(folder.config), changes | {"model.name": str(path)}))
    return RunContext(load_settings(str(folder.config), changes), folder, path)


def _check_trainable(settings: Settings) -> None:
    if settings.model.endpoint:
        raise ParlError(
            "model.endpoint can be run and evaluated, but not trained; to sample on vLLM or "
            "SGLang while training, set sampler.server"
        )


def _check_keyless(settings: Settings) -> None:
    """A run saves its commands. The message leaves the command out."""
    roles = "shared", "orchestrator", "subagent"
    names = [(f"tools.{role}", name) for role in roles for name in getattr(settings.tools, role)]
    for key, name in [*names, ("program", settings.program)]:
        if name.startswith((MCP, COMMAND)) and name != without_secrets(name):
            raise ParlError(
                f"{key}: a command is saved with the run, so it may hold no key or password; put "
                f"that in a variable, and write: {name.partition(':')[0]}:sh -c 'COMMAND "
                "--api-key $NAME'"
            )
