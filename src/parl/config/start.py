"""The model that a run starts from, which is also its default sub-agent."""

import shutil
from pathlib import Path

from parl.config.builtin import STARTERS
from parl.config.settings import Settings
from parl.files import atomic
from parl.runs import shipped
from parl.runs.folder import RunFolder


def warm_start_folder(folder: RunFolder) -> RunFolder:
    return RunFolder(folder.path / "warm-start")


def is_warmed_up(settings: Settings, folder: RunFolder) -> bool:
    return warm_start_folder(folder).checkpoints.progress().step >= settings.warm_start.all_updates


def start_model(settings: Settings, folder: RunFolder | None) -> str:
    if folder and settings.warm_start.before_rl:
        return str(warm_start_folder(folder).checkpoints.find("last").resolve())
    return _own_copy(settings.model.name, folder)


def frozen_model(name: str, settings: Settings, folder: RunFolder | None) -> str:
    """An agent that names no model is the one that RL starts from."""
    return _own_copy(name, folder) or start_model(settings, folder)


def keep_starter(settings: Settings, folder: RunFolder) -> None:
    """Copy a packaged model into a run that uses it, because a later release may ship another."""
    start = "" if settings.warm_start.before_rl else settings.model.name
    for name in {start, *(agent.model for agent in settings.frozen_agents)}:
        if (copy := _copy_of(name, folder)) and not copy.exists():
            with atomic.new_directory(copy) as directory:
                for file in STARTERS.get(name, Path(name)).iterdir():
                    shutil.copyfile(file, directory / file.name)


def _copy_of(name: str, folder: RunFolder) -> Path | None:
    if Path(name).is_relative_to(shipped.SHIPPED):
        return folder.path / f"builtin-{Path(name).relative_to(shipped.SHIPPED).parts[0]}"
    return folder.path / name if name in STARTERS else None


def _own_copy(name: str, folder: RunFolder | None) -> str:
    copy = folder and _copy_of(name, folder)
    return str(copy.resolve()) if copy and copy.exists() else name
