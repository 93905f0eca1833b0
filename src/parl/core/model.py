"""What computes: a network whose weights can be copied."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from parl.errors import UsageError, WrongWeights

Weights = Mapping[str, NDArray[Any]]


class Model(nn.Module):
    """A torch network whose weights can be copied out, loaded, and blended into another's.

    Example:
        >>> import parl, torch
        >>> class Value(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 1)
        >>> online, target = Value(), Value()
        >>> online.sync_weights_to(target)
        >>> torch.equal(target.layer.weight, online.layer.weight)
        True
    """

    def get_weights(self) -> OrderedDict[str, NDArray[Any]]:
        """Copy all parameters and buffers to arrays, which later training does not change."""
        return OrderedDict((name, _to_array(value)) for name, value in self.state_dict().items())

    def set_weights(self, weights: Weights) -> None:
        """Load what `get_weights` gave. If a name or a shape differs, nothing is changed."""
        _check_same_shapes(weights, self.state_dict())
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    @torch.no_grad()
    def sync_weights_to(self, target_model: "Model", decay: float = 0.0) -> None:
        """Copy or blend the weights into another model: target ← decay·target + (1 − decay)·self.

        Args:
            target_model: Another model of the same class and shapes.
            decay: The share of its own weights that it keeps. Integer buffers are always copied.
        """
        if target_model is self:
            raise UsageError("a model cannot sync its weights to itself")
        if type(target_model) is not type(self):
            raise UsageError(
                f"cannot sync a {type(self).__name__} to a {type(target_model).__name__}"
            )
        if not 0 <= decay <= 1:
            raise UsageError(f"decay must be between 0 and 1, not {decay}")
        sources = self.state_dict()
        targets = target_model.state_dict(keep_vars=True)
        _check_same_shapes(sources, targets)
        # A tied weight has several names but must be blended once.
        for name in {id(target): name for name, target in targets.items()}.values():
            source, target = sources[name].to(targets[name]), targets[name]
            if decay and target.is_floating_point():
                target.lerp_(source, 1 - decay)
            else:
                target.copy_(source)


def _to_array(tensor: torch.Tensor) -> NDArray[Any]:
    dtype = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype  # NumPy has none
    return tensor.detach().to("cpu", dtype, copy=True).numpy()


def _check_same_shapes(given: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    """Refuse before anything is copied, so that a model is never left half changed."""
    if names := sorted(given.keys() ^ own.keys()):
        raise WrongWeights(f"the weights and the model differ in these names: {', '.join(names)}")
    for name, value in given.items():
        shape, expected = tuple(np.shape(value)), tuple(own[name].shape)
        if shape != expected:
            raise WrongWeights(f"{name} has shape {shape}, but the model needs {expected}")
