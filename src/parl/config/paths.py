"""Settings that name files, made absolute so that a run finds them again from anywhere."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from parl.config.agents import check_url
from parl.config.builtin import STARTERS
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.runs.folder import RunFolder
from parl.runs.settings import traits_of
from parl.runs.shipped import folder_of
from parl.tasks.naming import COMMAND, HUB, IN_MEMORY, MCP, OPENENV, PYTHON
from parl.traits import Trait


def locate(values: Mapping[str, Any], folders: Sequence[Path] = ()) -> dict[str, Any]:
    """Relative paths are looked for in `folders`, then in the working directory."""
    folders = [*folders, Path()]

    def located(key: str, value: Any) -> Any:
        if key == "program" and isinstance(value, list):
            value = COMMAND + shlex.join(map(str, value))
        if isinstance(value, list):
            return [located(key, item) for item in value]
        if not isinstance(value, str) or not value or value.startswith((IN_MEMORY, HUB)):
            return value
        traits = traits_of(Settings, key)
        if Trait.FOLDER in traits:
            return str((folders[0] / Path(value).expanduser()).absolute())
        if Trait.FILE in traits:
            return str(_find(value, folders) or locate_function(value, folders))
        if Trait.FUNCTION in traits and value.startswith((MCP, COMMAND)):
            return _command(key, value, folders)
        if Trait.FUNCTION in traits and value.startswith(OPENENV):
            return _openenv(key, value)
        if Trait.FUNCTION in traits:
            return locate_function(value, folders)
        if Trait.ENDPOINT in traits and value.startswith(PYTHON):
            return PYTHON + locate_function(value.removeprefix(PYTHON), folders)
        return str(_find(value, folders) or value) if _is_local_model(key, values) else value

    return {key: located(key, value) for key, value in values.items()}


def with_checkpoints(values: Mapping[str, Any]) -> dict[str, Any]:
    """A run folder that is named as a model stands for its best checkpoint."""
    return {
        key: _model(key, value) if _is_local_model(key, values) else value
        for key, value in values.items()
    }


def _is_local_model(key: str, values: Mapping[str, Any]) -> bool:
    name, is_model = values[key], Trait.MODEL in traits_of(Settings, key)
    is_named = is_model and isinstance(name, str) and name not in ("", *STARTERS)
    return is_named and not values.get(key.rpartition(".")[0] + ".endpoint")


def _model(key: str, name: str) -> str:
    path = folder_of(name)
    if path.is_dir():
        folder = RunFolder(path)
        return str((folder.checkpoints.find("best") if folder.exists else path).resolve())
    # A mistyped path must not be looked up on the hub.
    if path.is_absolute() or name.startswith((".", "~")) or Path(path.parts[0]).exists():
        raise ParlError(f"{key}: there is no folder {name}")
    return name


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    try:
        paths = (folder / Path(name).expanduser() for folder in folders)
        return next((path.absolute() for path in paths if path.exists()), None)
    except (OSError, RuntimeError):  # too long for a path, or the home of no user
        return None


def locate_function(name: str, folders: Sequence[Path]) -> str:
    """A module that lies here is named by its file; any other is left to be imported."""
    if name.startswith("parl_studies."):  # installed with parl, though it lies beside its recipes
        return name
    module, _, attribute = name.rpartition(":")
    stem = module.replace(".", "/")
    files = [module] if module.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
    found = next(filter(None, (_find(file, folders) for file in files)), None) if module else None
    return f"{found}:{attribute}" if found else name


def _openenv(key: str, name: str) -> str:
    try:
        return OPENENV + check_url(name.removeprefix(OPENENV).strip() or "no address")
    except ValueError as error:
        raise ParlError(f"{key}: {error}") from None


def _command(key: str, name: str, folders: Sequence[Path]) -> str:
    prefix = MCP if name.startswith(MCP) else COMMAND
    target = name.removeprefix(prefix).strip()
    try:
        if target.startswith(("http://", "https://")):
            return prefix + check_url(target)
        words = shlex.split(target)
    except ValueError as error:
        raise ParlError(f"{key}: {error}") from None
    files = [_find(word, folders) if "." in word or "/" in word else None for word in words]
    return prefix + shlex.join(str(file or word) for file, word in zip(files, words, strict=True))
