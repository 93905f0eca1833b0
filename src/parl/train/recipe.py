"""From what the user typed to the settings of a run, new or resumed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl.errors import ParlError
from parl.runs.folder import RunFolder
from parl.runs.settings import build_settings, flatten, nearest, read_overrides, read_settings
from parl.spending.accounts import Accounts
from parl.tasks.naming import Given
from parl.train.locations import locate, with_checkpoints
from parl.train.settings import ClusterSettings, Settings

RECIPES = Path(__file__).parent.parent / "recipes"
STARTER_PATH = RECIPES / "starter"

# `key=value` texts, or values by their dotted keys.
Overrides = Sequence[str] | Mapping[str, Any]

# Settings that say how a run is kept and how it fits the machine, and not what it learns.
HOUSEKEEPING = (
    "train.checkpoint_every",
    "train.keep_checkpoints",
    "warm_start.checkpoint_every",
    "model.device",
    "model.microbatch_tokens",
    "model.activation_checkpointing",
    "sampler.",
    "endpoints.",
    "track.",
    "tool.",
    "spending.",
    "judge.cache",
    "judge.max_tokens",
    *(f"cluster.{name}" for name in ClusterSettings.model_fields if name != "staleness"),
)
_FREE_ON_RESUME = (
    *HOUSEKEEPING,
    "train.updates",
    "teacher.episodes",
    "teacher.min_score",
    "eval.tasks",
    "eval.kinds",
    "eval.policies",
    "eval.one_at_a_time",
    "cluster.staleness",
)
_MOVABLE = (".endpoint", ".api_key_env")
# What a run of format 1 had in place of a setting that its config lacks.
_FORMAT_1 = {"tools.search": "pages"}
# For an endpoint with no recipe, which is not trained to fit a small budget.
_OPEN_BUDGET = {"budget.subagents": 100, "budget.tokens": 409_600, "budget.turn_tokens": 4096}


@dataclass(frozen=True)
class Plan:
    """A run that has passed every check that needs no model."""

    folder: RunFolder
    settings: Settings
    resume: bool
    overrides: dict[str, Any]
    accounts: Accounts
    given: Given = field(default_factory=dict)
    parent: RunFolder | None = None  # the run that this one is a part of, and spends for

    @property
    def spending(self) -> Path:
        return (self.parent or self.folder).spending


def load_settings(source: str | None, overrides: Overrides = ()) -> Settings:
    """The settings in a recipe or a TOML file, if any, with the overrides on top."""
    changes = typed_overrides(overrides)
    if source:
        return _build(_read_recipe(source) | changes)
    return _build((_OPEN_BUDGET if changes.get("model.endpoint") else {}) | changes)


def default_recipe(changes: Mapping[str, Any]) -> str | None:
    """geo, unless tasks or tools are named: they must not inherit its tool and its score."""
    return None if _has_own_work(changes) or changes.get("model.endpoint") else "geo"


def plan_run(
    command: str, recipe: str | None, overrides: Overrides, out: Path, resume: bool
) -> Plan:
    """Without a recipe, a resumed run keeps its own settings, and a new one has the default."""
    folder = RunFolder(out)
    changes = typed_overrides(overrides)
    if not (resume and folder.exists and folder.config.exists()):
        settings = _trainable(load_settings(recipe or default_recipe(changes), changes))
        folder.check_usable(command, resume)
        return _plan(folder, settings, resume, changes)
    folder.check_usable(command, resume)
    stored = read_settings(folder.config)
    implied = {key: value for key, value in _FORMAT_1.items() if key not in stored}
    before = flatten(_build(implied | stored).model_dump())
    all_changes = implied | folder.manifest().get("overrides", {}) | changes
    settings = load_settings(recipe, all_changes) if recipe else _build(before | changes)
    for key, value in flatten(settings.model_dump()).items():
        if key.startswith(_FREE_ON_RESUME) or key.endswith("_price"):
            continue
        if value != before[key] and not (key.endswith(_MOVABLE) and value and before[key]):
            raise ParlError(
                f"{out} was started with {key} = {before[key]!r} and cannot go on with {value!r}; "
                "resume without the recipe and --set, or choose another --out"
            )
    return _plan(folder, settings, resume, all_changes)


def _plan(folder: RunFolder, settings: Settings, resume: bool, changes: dict[str, Any]) -> Plan:
    accounts = Accounts.open(settings.spending, folder, kept=True)
    return Plan(folder, settings, resume, changes, accounts)


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in RECIPES.glob("*.toml")}


def _read_recipe(source: str) -> dict[str, Any]:
    recipes = built_in_recipes()
    if source in recipes:
        return read_settings(recipes[source])
    if not source.lower().endswith(".toml") and not Path(source).is_file():
        raise ParlError(
            f"{source!r} is neither a recipe nor a file; did you mean {nearest(source, recipes)!r}?"
        )
    path = Path(source)
    folder = RunFolder(path.parent)
    implied = _FORMAT_1 if folder.exists and path == folder.config else {}
    return locate(implied | read_settings(path), [path.parent])


def typed_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return locate(overrides)
    return locate(read_overrides(Settings, overrides))


def _has_own_work(values: Mapping[str, Any]) -> bool:
    return any(key.startswith(("tasks.", "tools.")) for key in values if key not in _FORMAT_1)


def _build(values: dict[str, Any]) -> Settings:
    defaults = {"task_family": ""} if _has_own_work(values) or values.get("model.endpoint") else {}
    return build_settings(Settings, with_checkpoints(defaults | values))


def _trainable(settings: Settings) -> Settings:
    if settings.model.endpoint:
        raise ParlError(
            "model.endpoint can be run and evaluated, but not trained; to sample on vLLM or "
            "SGLang while training, set sampler.server"
        )
    return settings
