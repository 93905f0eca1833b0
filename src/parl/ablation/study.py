"""A study file, and the runs that it asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from parl.config.builtin import RECIPES
from parl.config.paths import locate, locate_function
from parl.config.recipes import Overrides, default_recipe, load_settings, typed_overrides
from parl.errors import ParlError
from parl.rollout.metrics import MEASURES
from parl.runs.settings import describe_mistake, flatten, nearest, read_toml
from parl.tasks.naming import resolve_taking

STUDIES = RECIPES / "studies"
_ARM_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")  # it names a folder, on any file system
_MEASURES = (*MEASURES, "best_critical_steps")
Seeds = Annotated[int, Field(ge=1, le=100)]


class _ArmTable(BaseModel, extra="allow"):
    """Any other key is a setting."""

    recipe: str = ""
    seeds: Seeds | None = None
    script: str = ""


class _StudyFile(BaseModel, extra="forbid"):
    recipe: str = ""
    seeds: Seeds = 1
    measures: list[str] = ["subagents"]
    set: dict[str, Any] = {}
    arms: Annotated[dict[str, _ArmTable], Field(min_length=1, max_length=100)]


@dataclass(frozen=True)
class Run:
    """With a script in the orchestrator's place, nothing is trained."""

    arm: str
    seed: int
    recipe: str | None
    overrides: dict[str, Any]
    script: str

    def folder(self, out: Path) -> Path:
        return out / self.arm / f"seed-{self.seed}"


@dataclass(frozen=True)
class Study:
    runs: list[Run]
    measures: list[str]

    def of_arms(self, names: Sequence[str]) -> list[Run]:
        """All arms' runs if none is named."""
        arms = {run.arm for run in self.runs}
        for name in names:
            if name not in arms:
                raise ParlError(f"there is no arm {name!r}; did you mean {nearest(name, arms)!r}?")
        return [run for run in self.runs if not names or run.arm in names]


def load_study(source: str, overrides: Overrides = ()) -> Study:
    """Every arm's settings are checked now, not when its turn comes."""
    path = _find(source)
    try:
        file = _StudyFile.model_validate(read_toml(path), strict=True)
    except ValidationError as error:
        raise ParlError(f"{path}: {describe_mistake(error.errors()[0])}") from None
    for name in file.measures:
        if name not in _MEASURES:
            raise ParlError(f"{path}: measures has {name!r}; choose from {', '.join(_MEASURES)}")
    changes, runs = typed_overrides(overrides), []
    for name, arm in file.arms.items():
        if not _ARM_NAME.fullmatch(name):
            raise ParlError(f"{path}: name the arm {name!r} with a-z, 0-9, - and _ only")
        own = locate(flatten(file.set) | flatten(arm.model_extra or {}), [path.parent]) | changes
        recipe = arm.recipe or file.recipe or default_recipe(own)
        if recipe and recipe.lower().endswith(".toml"):
            recipe = str((path.parent / recipe).absolute())
        script = locate_function(arm.script, [path.parent, Path()]) if arm.script else ""
        try:
            first = load_settings(recipe, own).seed
            if script:
                resolve_taking("script", script, {}, "prompt")
        except ParlError as error:
            raise ParlError(f"the arm {name}: {error}") from None
        seeds = range(first, first + (arm.seeds or file.seeds))
        runs += [Run(name, seed, recipe, own | {"seed": seed}, script) for seed in seeds]
    return Study(runs, file.measures)


def _find(source: str) -> Path:
    studies = {path.stem: path for path in STUDIES.glob("*.toml")}
    if source in studies:
        return studies[source]
    if not source.lower().endswith(".toml") and not Path(source).is_file():
        raise ParlError(
            f"{source!r} is neither a study nor a file; did you mean {nearest(source, studies)!r}?"
        )
    return Path(source)
