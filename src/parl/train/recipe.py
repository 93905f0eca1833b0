"""From what the user typed to the settings of a run, new or resumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl.errors import ParlError
from parl.runs.folder import RunFolder
from parl.runs.settings import build_settings, flatten, nearest, read_overrides, read_settings
from parl.train.settings import STARTER, Settings

DEFAULT_RECIPE = "geo"
RECIPES = Path(__file__).parent.parent / "recipes"
STARTER_PATH = RECIPES / "starter"

# What a resumed run may change: its length, its housekeeping and how it fits the machine.
_FREE_ON_RESUME = (
    "train.updates",
    "train.checkpoint_every",
    "train.keep_checkpoints",
    "warm_start.checkpoint_every",
    "model.device",
    "model.microbatch_tokens",
    "model.activation_checkpointing",
    "sampler.",
    "eval.tasks",
)


@dataclass(frozen=True)
class Plan:
    """A run that has passed every check that needs no model."""

    folder: RunFolder
    settings: Settings
    resume: bool
    overrides: dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """What to evaluate. Without a checkpoint there are only the baselines."""

    settings: Settings
    folder: RunFolder | None = None
    checkpoint: Path | None = None


def load_settings(source: str, overrides: Sequence[str] = ()) -> Settings:
    """The settings in a recipe or a TOML file, with `key=value` overrides on top."""
    return _build(_read_recipe(source) | read_overrides(Settings, overrides))


def plan_run(
    command: str, recipe: str | None, overrides: Sequence[str], out: Path, resume: bool
) -> Plan:
    folder = RunFolder(out)
    changes = read_overrides(Settings, overrides)
    if not (resume and folder.exists and folder.config.exists()):
        settings = _build(_read_recipe(recipe or DEFAULT_RECIPE) | changes)
        folder.check_usable(command, resume)
        return Plan(folder, settings, resume, changes)
    folder.check_usable(command, resume)
    stored = _build(read_settings(folder.config))
    before = flatten(stored.model_dump())
    all_changes = folder.manifest().get("overrides", {}) | changes
    settings = _build(_read_recipe(recipe) | all_changes if recipe else before | changes)
    for key, value in flatten(settings.model_dump()).items():
        if value != before[key] and not key.startswith(_FREE_ON_RESUME):
            raise ParlError(
                f"{out} was started with {key} = {before[key]!r} and cannot go on with {value!r}; "
                "resume without the recipe and --set, or choose another --out"
            )
    return Plan(folder, settings, resume, all_changes)


def find_subject(
    source: str, checkpoint: str | None = None, overrides: Sequence[str] = ()
) -> Subject:
    """From a run folder, a recipe or a TOML file."""
    folder = RunFolder(Path(source))
    if not folder.exists and (source.lower().endswith(".toml") or source in _recipes()):
        if checkpoint:
            raise ParlError(f"--checkpoint needs a run folder, and {source} is not one")
        return Subject(load_settings(source, overrides))
    command = folder.manifest().get("command")
    path = folder.checkpoints.find(checkpoint or "best")
    if command == "warm-start":
        return Subject(load_settings(str(folder.config), [*overrides, f"model.name={path}"]))
    return Subject(load_settings(str(folder.config), overrides), folder, path)


def _recipes() -> dict[str, Path]:
    return {path.stem: path for path in RECIPES.glob("*.toml")}


def _read_recipe(source: str) -> dict[str, Any]:
    recipes = _recipes()
    if source in recipes:
        return read_settings(recipes[source])
    if not source.lower().endswith(".toml") and not Path(source).is_file():
        raise ParlError(
            f"{source!r} is neither a recipe nor a file; did you mean {nearest(source, recipes)!r}?"
        )
    return read_settings(Path(source))


def _build(values: dict[str, Any]) -> Settings:
    for key in ("model.name", "subagent.model"):
        if isinstance(name := values.get(key), str) and name not in ("", STARTER):
            values = values | {key: _locate_model(key, name)}
    return build_settings(Settings, values)


def _locate_model(key: str, name: str) -> str:
    """A hub name as it is; a folder as an absolute path, so that it is found from anywhere."""
    path = Path(name).expanduser()
    if path.is_dir():
        folder = RunFolder(path)
        return str((folder.checkpoints.find("best") if folder.exists else path).resolve())
    # A mistyped path must not be looked up on the hub.
    if path.is_absolute() or name.startswith(".") or Path(path.parts[0]).exists():
        raise ParlError(f"{key}: there is no folder {name}")
    return name
