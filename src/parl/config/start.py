"""The model that a run starts from, which is also its default sub-agent."""

import shutil
from pathlib import Path

from parl.config.builtin import STARTER_PATH
from parl.config.settings import STARTER, Settings
from parl.files import atomic
from parl.runs.folder import RunFolder


def warm_start_folder(folder: RunFolder) -> RunFolder:
    return RunFolder(folder.path / "warm-start")


def is_warmed_up(settings: Settings, folder: RunFolder) -> bool:
    return warm_start_folder(folder).checkpoints.progress().step >= settings.warm_start.all_updates


def start_model(settings: Settings, folder: RunFolder | None) -> str:
    if folder and settings.warm_start.before_rl:
        return str(warm_start_folder(folder).checkpoints.find("last").resolve())
    return own_copy(settings.model.name, folder)


def keep_starter(settings: Settings, folder: RunFolder) -> None:
    """Copy the starter into a run that uses it, because a later release may ship another."""
    is_start = settings.model.name == STARTER and not settings.warm_start.before_rl
    is_subagent = STARTER in (settings.subagent.model, settings.late_subagent.model)
    if (is_start or is_subagent) and not _copy_in(folder).exists():
        with atomic.new_directory(_copy_in(folder)) as directory:
            for file in STARTER_PATH.iterdir():
                shutil.copyfile(file, directory / file.name)


def own_copy(name: str, folder: RunFolder | None) -> str:
    has_copy = name == STARTER and folder and _copy_in(folder).exists()
    return str(_copy_in(folder).resolve()) if has_copy and folder else name


def _copy_in(folder: RunFolder) -> Path:
    return folder.path / STARTER
