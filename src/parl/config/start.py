"""The model that a run starts from, which is also its default sub-agent."""

import shutil

from parl.config.builtin import STARTERS
from parl.config.settings import Settings
from parl.files import atomic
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
    """Copy the starter into a run that uses it, because a later release may ship another."""
    start = "" if settings.warm_start.before_rl else settings.model.name
    for name in STARTERS.keys() & {start, *(agent.model for agent in settings.frozen_agents)}:
        if not (folder.path / name).exists():
            with atomic.new_directory(folder.path / name) as directory:
                for file in STARTERS[name].iterdir():
                    shutil.copyfile(file, directory / file.name)


def _own_copy(name: str, folder: RunFolder | None) -> str:
    has_copy = name in STARTERS and folder and (folder.path / name).exists()
    return str((folder.path / name).resolve()) if has_copy and folder else name
