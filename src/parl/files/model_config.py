"""A model's `config.json` can name kernels, which transformers would download and run."""

from collections.abc import Mapping
from typing import Any

from parl.errors import ParlError

_BUILT_IN = (None, "eager", "sdpa")


def refuse_kernels(config: Mapping[str, Any], model: str) -> None:
    for key, value in config.items():
        if "_implementation" in key and value not in _BUILT_IN:
            raise ParlError(
                f"the config.json of {model} sets {key}, which can fetch code; remove that key"
            )
        if isinstance(value, Mapping):
            refuse_kernels(value, model)
