"""Where a model's files are, found without the network."""

import json
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from parl.runs.folder import RunFolder

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_NEEDED = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def is_adapter(name: str) -> bool:
    return (Path(name) / ADAPTER_CONFIG).exists()


def base_of(adapter: str) -> str:
    base: str = json.loads(Path(adapter, ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
    if Path(base).is_absolute():
        return str(RunFolder(Path(adapter).parent.parent).follow(Path(base)))
    return base


def on_disk(name: str) -> Path | None:
    """The model's folder, which may be in the hub's cache if all of it has been downloaded."""
    if Path(name).is_dir():
        return Path(name)
    try:
        files = [try_to_load_from_cache(name, file) for file in _NEEDED]
    except HFValidationError:
        return None
    return Path(str(files[0])).parent if all(isinstance(it, str) for it in files) else None
