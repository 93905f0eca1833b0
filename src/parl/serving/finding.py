"""What a command is pointed at, exports included."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from parl.config.builtin import built_in_families
from parl.config.context import RunContext, find_run
from parl.config.recipes import load_settings
from parl.errors import ParlError
from parl.serving.manifest import FILE, SUBAGENT_FOLDER, WORKERS, Manifest
from parl.serving.models import check_plain
from parl.serving.toolbox import as_trained
from parl.swarm.settings import DECLINE
from parl.tasks.naming import NOT_EXPORTED

_KEY = "subagent.api_key_env"


def find_swarm(source: str, checkpoint: str | None, changes: Mapping[str, Any]) -> RunContext:
    """As `find_run`, or else an export whose orchestrator runs in this process."""
    if not (folder := Path(source)).joinpath(FILE).is_file():
        return find_run(source, checkpoint, changes)
    if checkpoint or changes.get("model.endpoint"):
        raise ParlError(f"{source} is an export, with one model of its own")
    manifest, folder = Manifest.read(folder), folder.resolve()
    only_plans = DECLINE in manifest.settings["delegation.tools"]
    policies = ["trained", "plain" if only_plans else "single"]
    policies = policies[: 1 if manifest.has_program else None]
    own: dict[str, Any] = {"model.name": str(folder), "eval.policies": policies}
    check_plain(folder)
    if changes.get("subagent.endpoint"):
        own["subagent.model"] = manifest.subagent_model or str(folder / SUBAGENT_FOLDER)
    elif (folder / SUBAGENT_FOLDER).exists():
        check_plain(folder / SUBAGENT_FOLDER)
        own["subagent.model"] = str(folder / SUBAGENT_FOLDER)
    return exported_run(manifest, own | dict(changes), folder)


def exported_run(manifest: Manifest, changes: Mapping[str, Any], folder: Path) -> RunContext:
    """The export's settings and prompts. Only `changes` say where code and servers are."""
    values = manifest.settings | {"task_family": ""} | dict(changes)
    values = ({"program": NOT_EXPORTED} if manifest.has_program else {}) | values
    values = _worker_models(manifest, values, folder) | values
    values["task_family"] = values["task_family"] or built_in_families().get(manifest.built_in, "")
    settings = load_settings(None, values)
    if manifest.subagent_model and not settings.subagent.endpoint:
        raise ParlError(
            f"the sub-agents were {manifest.subagent_model!r} at an endpoint; name its "
            "address with --subagent-endpoint, or --set subagent.endpoint=URL"
        )
    if manifest.subagent_model and manifest.subagent_has_own_key and _KEY not in values:
        raise ParlError(f"the sub-agents had a key of their own; name its variable in {_KEY}")
    for role in (role for role in manifest.with_extra_body if f"{role}.extra_body" not in values):
        raise ParlError(f"an export holds no {role}.extra_body; set it again, or to nothing")
    return RunContext(settings, checkpoint=folder, as_trained=partial(as_trained, manifest))


def _worker_models(manifest: Manifest, values: Mapping[str, Any], folder: Path) -> dict[str, str]:
    models = {}
    for name, served_as in manifest.worker_models.items():
        key, weights = f"worker.{name}", (folder / WORKERS / name).resolve()
        if not values.get(f"{key}.endpoint"):
            if served_as:
                raise ParlError(
                    f"the worker {name} was {served_as!r} at an endpoint; name its address with "
                    f"--set {key}.endpoint=URL"
                )
            check_plain(weights)
        elif name in manifest.workers_with_own_key and f"{key}.api_key_env" not in values:
            raise ParlError(f"{name} had a key of its own; name its variable in {key}.api_key_env")
        models[f"{key}.model"] = served_as or str(weights)
    return models
