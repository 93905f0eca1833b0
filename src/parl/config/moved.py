"""Finding a run's files again after the project's folder has moved, and noticing a replaced one."""

import hashlib
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from parl.config.settings import Settings
from parl.errors import ParlError
from parl.runs.folder import RunFolder
from parl.runs.settings import traits_of
from parl.tasks.naming import COMMAND, MCP, PYTHON
from parl.traits import Trait

_ON_DISK = {Trait.FILE, Trait.FOLDER, Trait.FUNCTION, Trait.MODEL, Trait.ENDPOINT}
# What is learned and which checkpoint is best depend on these.
_DIGESTED = ("train", "validation")


def followed(values: Mapping[str, Any], folder: RunFolder) -> dict[str, Any]:
    """The settings, with each path that is gone looked for beside the run, as it once lay."""
    return {key: _with_paths(key, value, folder.follow) for key, value in values.items()}


def is_lost(key: str, value: Any) -> bool:
    """Whether the setting names a file that is gone, so that a user may say where it is now."""
    return bool(value != _with_paths(key, value, lambda path: path if path.exists() else Path()))


def is_on_disk(key: str, value: Any) -> bool:
    return bool(value != _with_paths(key, value, lambda _: Path())) and not is_lost(key, value)


def task_digests(settings: Settings) -> dict[str, str]:
    paths = {name: Path(getattr(settings.tasks, name)) for name in _DIGESTED}
    return {name: _digest(path) for name, path in paths.items() if path.name and path.exists()}


def check_same_tasks(folder: RunFolder, settings: Settings) -> None:
    """A run of format 1 did not record them."""
    before = folder.manifest().get("tasks", {})
    for name, digest in task_digests(settings).items():
        if before.get(name, digest) != digest:
            raise ParlError(
                f"{getattr(settings.tasks, name)} has changed since {folder.path} began with it as "
                f"tasks.{name}; put the earlier file back, or go on in another --out with "
                f"--set model.name={folder.path}"
            )


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(path.glob("data-*.arrow")) if path.is_dir() else [path] * path.is_file():
        with file.open("rb") as data:
            digest.update(hashlib.file_digest(data, "sha256").digest())
    return digest.hexdigest()


def _with_paths(key: str, value: Any, change: Callable[[Path], Path]) -> Any:
    if isinstance(value, list):
        return [_with_paths(key, item, change) for item in value]
    if not (isinstance(value, str) and _ON_DISK & traits_of(Settings, key)):
        return value
    if prefix := next(filter(value.startswith, (MCP, COMMAND)), None):
        words = shlex.split(value.removeprefix(prefix))
        changed = [_with_paths(key, word, change) for word in words]
        return value if changed == words else prefix + shlex.join(changed)
    name = value.removeprefix(PYTHON)
    path = Path(name.rpartition(":")[0] if ".py:" in name else name)
    return value.replace(str(path), str(change(path)), 1) if path.is_absolute() else value
