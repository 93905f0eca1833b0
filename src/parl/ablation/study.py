"""A study file, and the runs that it asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from parl.config.agents import FOLDER_NAME
from parl.config.paths import locate, locate_function
from parl.config.recipes import Overrides, default_recipe, load_settings, typed_overrides
from parl.errors import ParlError
from parl.rollout.metrics import MEASURES
from parl.runs.migrations import migrated
from parl.runs.settings import describe_mistake, flatten, nearest, read_toml
from parl.tasks.naming import resolve_taking

_MEASURES = (*MEASURES, "best_critical_steps")
_SHARED_START = "_warm-start"  # a name that no arm can have
# An arm that changes any of these needs a warm start of its own.
_OF_THE_START = ("task_family", "model.name", "model.lora_rank", "warm_start.", "starter.")
Seeds = Annotated[int, Field(ge=1, le=100)]


class _ArmTable(BaseModel, extra="allow"):
    """Any other key is a setting."""

    recipe: str = ""
    seeds: Seeds | None = None
    script: str = ""
    untrained: bool = False
    against: str = ""


class _StudyFile(BaseModel, extra="forbid"):
    recipe: str = ""
    seeds: Seeds = 1
    measures: list[str] = ["subagents"]
    shares_warm_start: bool = False
    set: dict[str, Any] = {}
    arms: Annotated[dict[str, _ArmTable], Field(min_length=1, max_length=100)]


@dataclass(frozen=True)
class SharedStart:
    """One warm start for many runs, with the settings that the study gives all its arms."""

    recipe: str | None
    overrides: dict[str, Any]

    def folder(self, out: Path) -> Path:
        return (out / _SHARED_START).absolute()


@dataclass(frozen=True)
class Run:
    """With a script in the orchestrator's place, nothing is trained."""

    arm: str
    seed: int
    recipe: str | None
    overrides: dict[str, Any]
    script: str
    untrained: bool = False
    start: SharedStart | None = None

    def folder(self, out: Path) -> Path:
        return out / self.arm / f"seed-{self.seed}"

    def overrides_in(self, out: Path) -> dict[str, Any]:
        if not self.start:
            return self.overrides
        start = {"model.name": str(self.start.folder(out)), "warm_start.before_rl": False}
        return self.overrides | start


@dataclass(frozen=True)
class Study:
    runs: list[Run]
    measures: list[str]
    controls: dict[str, str]  # by arm

    def of_arms(self, names: Sequence[str]) -> list[Run]:
        """All arms' runs if none is named."""
        arms = {run.arm for run in self.runs}
        for name in names:
            if name not in arms:
                raise ParlError(f"there is no arm {name!r}; did you mean {nearest(name, arms)!r}?")
        return [run for run in self.runs if not names or run.arm in names]


def load_study(source: str, overrides: Overrides = ()) -> Study:
    """Every arm's settings are checked now, not when its turn comes."""
    path = Path(source)
    if not path.suffix and not path.is_file():
        raise ParlError(
            f"{source!r} is not a file. The studies are in the folder studies/ of parl's "
            "repository, such as studies/rewards.toml"
        )
    try:
        file = _StudyFile.model_validate(read_toml(path), strict=True)
    except ValidationError as error:
        raise ParlError(f"{path}: {describe_mistake(error.errors()[0])}") from None
    for name in file.measures:
        if name not in _MEASURES:
            raise ParlError(f"{path}: measures has {name!r}; choose from {', '.join(_MEASURES)}")
    controls = {name: arm.against for name, arm in file.arms.items() if arm.against}
    for name, control in controls.items():
        if control not in file.arms.keys() - {name}:
            raise ParlError(f"{path}: the arm {name} is against {control!r}, which is no other arm")
    changes, runs = typed_overrides(overrides), []
    for name in file.arms:
        if not re.fullmatch(FOLDER_NAME, name):
            raise ParlError(f"{path}: name the arm {name!r} with a-z, 0-9, - and _ only")
        try:
            runs += _runs_of(name, file, path.parent, changes)
        except ParlError as error:
            raise ParlError(f"the arm {name}: {error}") from None
    return Study(runs, file.measures, controls)


def _runs_of(name: str, file: _StudyFile, home: Path, changes: dict[str, Any]) -> list[Run]:
    arm, common = file.arms[name], locate(flatten(file.set), [home])
    particular = locate(flatten(arm.model_extra or {}), [home])
    own = common | particular | changes
    recipe = arm.recipe or file.recipe or default_recipe(own)
    if recipe and recipe.lower().endswith(".toml"):
        recipe = str((home / recipe).absolute())
    settings = load_settings(recipe, own)
    script = migrated({"script": arm.script})["script"]
    if script := script and locate_function(script, [home, Path()]):
        resolve_taking("script", script, {}, "prompt")
    has_own_start = arm.recipe or any(key.startswith(_OF_THE_START) for key in particular)
    shares = file.shares_warm_start and settings.warm_start.before_rl and not has_own_start
    if arm.untrained and settings.warm_start.before_rl and not shares:
        raise ParlError("an untrained arm has no warm start of its own: set shares_warm_start")
    start = SharedStart(recipe, common | changes) if shares else None
    count = arm.seeds or (1 if arm.untrained else file.seeds)
    seeds = range(settings.seed, settings.seed + count)
    return [Run(name, n, recipe, own | {"seed": n}, script, arm.untrained, start) for n in seeds]
