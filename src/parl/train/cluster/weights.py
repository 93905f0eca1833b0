"""A policy's weights on their way from the learners to the workers."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from parl.models.language_model import LanguageModel


@dataclass(frozen=True)
class WeightsRef:
    """Each request carries the latest. A node fetches the weights when it first needs them."""

    version: int
    weights: Any = None  # a reference into Ray's object store, unless a token server has them
    name: str | None = None  # on that server


def learned_weights(model: LanguageModel) -> dict[str, torch.Tensor]:
    """With LoRA, only the adapter's."""
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


@torch.no_grad()
def install(model: LanguageModel, weights: dict[str, NDArray[Any]], version: int) -> None:
    for name, weight in learned_weights(model).items():
        weight.copy_(torch.tensor(weights[name]))  # Ray's arrays are read-only
    model.version = version
