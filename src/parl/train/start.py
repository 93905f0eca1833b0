"""The model that a run starts from, which is also its default sub-agent."""

import shutil
from pathlib import Path

from parl.runs import atomic
from parl.runs.folder import RunFolder
from parl.train.recipe import STARTER_PATH
from parl.train.settings import STARTER, Settings


def warm_start_folder(folder: RunFolder) -> RunFolder:
    return RunFolder(folder.path / "warm-start")


def start_model(settings: Settings, folder: RunFolder | None) -> str:
    if folder and settings.warm_start.before_rl:
        return str(warm_start_folder(folder).checkpoints.find("last").resolve())
    return _own_copy(settings.model.name, folder)


def subagent_model(settings: Settings, folder: RunFolder | None) -> str:
    name = settings.subagent.model
    return _own_copy(name, folder) if name else start_model(settings, folder)


def keep_starter(settings: Settings, folder: RunFolder) -> None:
    """Copy the starter into a run that uses it, because a later release may ship another."""
    is_start = settings.model.name == STARTER and not settings.warm_start.before_rl
    if (is_start or settings.subagent.model == STARTER) and not _copy_in(folder).exists():
        with atomic.new_directory(_copy_in(folder)) as directory:
            for file in STARTER_PATH.iterdir():
                shutil.copyfile(file, directory / file.name)


def _own_copy(name: str, folder: RunFolder | None) -> str:
    return str(_copy_in(folder).resolve()) if folder and name == STARTER else name


def _copy_in(folder: RunFolder) -> Path:
    return folder.path / STARTER
