"""What to evaluate, ask or export: a run's checkpoint, or settings alone."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from parl.errors import ParlError
from parl.runs.folder import RunFolder
from parl.runs.shipped import folder_of, is_shipped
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
        return Accounts.open(self.settings.spending, self.home, self.spends_for_the_run)

    @property
    def home(self) -> RunFolder | None:
        """The run's folder, if caches and traces may be written to it."""
        return None if self.folder and is_shipped(self.folder.path) else self.folder

    @property
    def lacks_a_corpus(self) -> bool:
        """A shipped swarm without tools of its own reads the user's documents."""
        settings = self.settings
        return self.home is not self.folder and not (settings.task_family or settings.tools.corpus)

    @property
    def swarm_checkpoint(self) -> Path | None:
        return None if self.settings.train.policy == "single" else self.checkpoint

    @property
    def single_checkpoint(self) -> Path | None:
        """The single agent's, if the run has trained one."""
        if self.settings.train.policy == "single":
            return self.checkpoint
        rivals = self.folder.rival.checkpoints if self.folder else None
        return rivals.find("best") if rivals and rivals.steps() else None

    @property
    def subagent(self) -> AgentSettings:
        """The sub-agents that the checkpoint was trained with."""
        step = int(self.checkpoint.name.removeprefix("step-")) if self.checkpoint else 0
        return self.settings.subagent_at(step)


def find_subject(source: str, checkpoint: str | None = None, overrides: Overrides = ()) -> Subject:
    """From a run folder, a recipe or a TOML file."""
    folder, changes = RunFolder(folder_of(source)), typed_overrides(overrides)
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
