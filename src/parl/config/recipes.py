"""From a recipe or a TOML file, and the user's overrides, to checked settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from parl.config.builtin import DEFAULT_RECIPE, STARTER, built_in_recipes, task_family_of
from parl.config.moved import followed
from parl.config.paths import locate, with_checkpoints
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.runs import migrations
from parl.runs.folder import RunFolder
from parl.runs.settings import build_settings, nearest, read_overrides, read_settings

# `key=value` texts, or values by their dotted keys.
Overrides = Sequence[str] | Mapping[str, Any]

_STARTER_TOOLS = ["create_subagent", "assign_task"]  # all that it has learned
# For an endpoint with no recipe, which is not trained to fit a small budget.
_OPEN_BUDGET = {"budget.subagents": 100, "budget.tokens": 409_600, "budget.turn_tokens": 4096}


def load_settings(source: str | None, overrides: Overrides = ()) -> Settings:
    """The settings in a recipe or a TOML file, if any, with the overrides on top."""
    changes = typed_overrides(overrides)
    if source:
        return settings_from(read_recipe(source) | changes)
    return settings_from((_OPEN_BUDGET if changes.get("model.endpoint") else {}) | changes)


def settings_from(values: dict[str, Any]) -> Settings:
    defaults = {"task_family": ""} if _has_own_work(values) else {}
    values = defaults | migrations.migrated(values)
    is_own_family = values.get("task_family") not in (None, "", task_family_of(DEFAULT_RECIPE))
    if is_own_family and values.get("model.name", STARTER) == STARTER:
        # Named here, so that a run keeps them once its checkpoints take the starter's place.
        values["delegation.tools"] = values.get("delegation.tools") or _STARTER_TOOLS
    values = with_checkpoints(values)
    settings = build_settings(Settings, values)
    if settings.program:  # its lead may have no way to do a worker's job itself
        return build_settings(Settings, {"reward.needless_weight": 0.0} | values)
    if settings.is_plain_chat:  # every episode has one step, so a bonus would only scale the score
        return build_settings(Settings, {"reward.steps_weight": 0.0} | values)
    return settings


def default_recipe(changes: Mapping[str, Any]) -> str | None:
    """None for a user's own work, which must not inherit the default's tool and score."""
    return None if _has_own_work(changes) else DEFAULT_RECIPE


def typed_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return locate(overrides)
    return locate(read_overrides(Settings, overrides))


def read_recipe(source: str) -> dict[str, Any]:
    recipes = built_in_recipes()
    if source in recipes:
        return read_settings(recipes[source])
    if source in migrations.STUDY_RECIPES:
        raise ParlError(f"{source} is now a file in parl's repository: name studies/{source}.toml")
    if not source.lower().endswith(".toml") and not Path(source).is_file():
        raise ParlError(
            f"{source!r} is neither a recipe nor a file; did you mean {nearest(source, recipes)!r}?"
        )
    path = Path(source)
    folder = RunFolder(path.parent)
    is_a_runs = folder.exists and path == folder.config
    values = followed(migrations.run_settings(folder), folder) if is_a_runs else read_settings(path)
    return locate(values, [path.parent])


def _has_own_work(values: Mapping[str, Any]) -> bool:
    named = (key for key in values if key not in migrations.EARLIER_DEFAULTS)  # which name nothing
    has_own = any(key.startswith(("tasks.", "tools.")) for key in named)
    return has_own or bool(values.get("model.endpoint") or values.get("program"))
