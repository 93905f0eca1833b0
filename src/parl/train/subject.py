"""What to evaluate, ask or export: a run's checkpoint, or settings alone."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from parl.errors import ParlError
from parl.runs.folder import RunFolder
from parl.spending.accounts import Accounts
from parl.tasks.naming import Given
from parl.train.recipe import Overrides, built_in_recipes, load_settings, typed_overrides
from parl.train.settings import AgentSettings, Settings


@dataclass(frozen=True)
class Subject:
    """What to evaluate or ask. Without a checkpoint there is only the untrained model."""

    settings: Settings
    folder: RunFolder | None = None
    checkpoint: Path | None = None
    given: Given = field(default_factory=dict)
    spends_for_the_run: bool = False  # or counts towards the cap from nothing

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts.open(self.settings.spending, self.folder, self.spends_for_the_run)

    @property
    def subagent(self) -> AgentSettings:
        """The sub-agents that the checkpoint was trained with."""
        step = int(self.checkpoint.name.removeprefix("step-")) if self.checkpoint else 0
        return self.settings.subagent_at(step)


def find_subject(source: str, checkpoint: str | None = None, overrides: Overrides = ()) -> Subject:
    """From a run folder, a recipe or a TOML file."""
    folder, changes = RunFolder(Path(source)), typed_overrides(overrides)
    if not folder.exists and (source.lower().endswith(".toml") or source in built_in_recipes()):
        if checkpoint:
            raise ParlError(f"--checkpoint needs a run folder, and {source} is not one")
        return Subject(load_settings(source, changes))
    command = folder.manifest().get("command")
    if command not in ("train", "warm-start"):
        raise ParlError(f"{source} was made by `parl {command}`, and holds no orchestrator")
    if changes.get("model.endpoint"):
        raise ParlError(f"{source} has its own model; use {folder.config} for its other settings")
    path = folder.checkpoints.find(checkpoint or "best")
    if command == "warm-start":
        return Subject(load_settings(str(folder.config), changes | {"model.name": str(path)}))
    return Subject(load_settings(str(folder.config), changes), folder, path)
