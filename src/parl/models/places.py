"""What a model's folder is, and where the weights beneath an adapter are."""

import json
from pathlib import Path
from typing import NamedTuple

from parl.runs.folder import RunFolder

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
EXPORT_FILE = "swarm.json"


class Base(NamedTuple):
    name: str  # a folder, or a name on the hub
    revision: str | None = None


def is_adapter(name: str) -> bool:
    return (Path(name) / ADAPTER_CONFIG).exists()


def base_of(name: str) -> Base:
    """A model that is no adapter is its own base."""
    if not is_adapter(name):
        return Base(name)
    config = json.loads(Path(name, ADAPTER_CONFIG).read_bytes())
    base: str = config["base_model_name_or_path"]
    if Path(base).is_absolute():
        return Base(str(RunFolder(Path(name).parent.parent).follow(Path(base))))
    return Base(base, config.get("revision"))


def is_exported(name: str) -> bool:
    """Whether it is an export's orchestrator, its `subagent` or one of its `workers/NAME`."""
    folder = Path(name).resolve()
    homes = folder, *folder.parents[:2]
    return folder.is_dir() and any((home / EXPORT_FILE).is_file() for home in homes)
