"""Models that were downloaded before, found without asking the hub, which may be down.

Even with `local_files_only`, the hub's library can send a request, and transformers makes up an
empty tokenizer for a model that was downloaded without one.
"""

import json
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

_VOCABULARIES = ("tokenizer.json", "*.model", "vocab.txt", "merges.txt")


def weights_folder(name: str, revision: str | None = None) -> Path | None:
    """The model's own folder, or the cache's if all of its weights are there."""
    if Path(name).is_dir():
        return Path(name)
    if not (folder := _snapshot(name, revision)):
        return None
    index, shards = folder / "model.safetensors.index.json", ["model.safetensors"]
    if index.exists():
        shards = json.loads(index.read_bytes())["weight_map"].values()
    return folder if all((folder / shard).exists() for shard in set(shards)) else None


def tokenizer_folder(name: str, revision: str | None = None) -> Path | None:
    """The model's own folder, or the cache's if its tokenizer is there."""
    if Path(name).is_dir():
        return Path(name)
    folder = _snapshot(name, revision)
    return folder if folder and any(any(folder.glob(file)) for file in _VOCABULARIES) else None


def cached_commit(name: str, revision: str | None = None) -> str | None:
    """None for a model that is not from the hub."""
    folder = None if Path(name).is_dir() else _snapshot(name, revision)
    return folder.name if folder else None


def _snapshot(name: str, revision: str | None) -> Path | None:
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except HFValidationError:
        return None
    return Path(config).parent if isinstance(config, str) else None
