"""Model, Algorithm and Agent: what computes, how it learns, and how it meets its task."""

import os
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from parl.errors import UsageError, WrongWeights
from parl.files import atomic
from parl.training_state import restore_training_state, training_state

Weights = Mapping[str, NDArray[Any]]
# In a state dict's metadata, which torch saves with it and which is none of its keys.
_TRAINING = "parl.training_state"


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


class Algorithm:
    """The base class of learning rules. Define `learn`, `predict` and `sample` in a subclass.

    Subclasses may skip `super().__init__` and may hold several models.

    Args:
        model: The network to train, kept as `self.model`.

    Example:
        >>> import parl, torch
        >>> class QModel(parl.Model):
        ...     def forward(self, obs):
        ...         return -obs
        >>> class Greedy(parl.Algorithm):
        ...     def predict(self, obs):
        ...         return self.model(obs).argmax(dim=-1)
        >>> Greedy(QModel()).predict(torch.tensor([[3.0, 1.0]]))
        tensor([1])
    """

    model: Any

    def __init__(self, model: Model | None = None) -> None:
        if model is not None and not isinstance(model, Model):
            raise UsageError(f"model must be a parl.Model, not a {type(model).__name__}")
        self.model = model

    def get_weights(self) -> OrderedDict[str, NDArray[Any]]:
        """Copy the model's weights to arrays."""
        weights: OrderedDict[str, NDArray[Any]] = self.model.get_weights()
        return weights

    def set_weights(self, params: Weights) -> None:
        """Load what `get_weights` gave into the model."""
        self.model.set_weights(params)

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """Update the model from a batch. For subclasses to define."""
        raise NotImplementedError(f"{type(self).__name__} does not define learn")

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """Give the model's output without exploring. For subclasses to define."""
        raise NotImplementedError(f"{type(self).__name__} does not define predict")

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """Draw actions that explore. For subclasses to define."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample")


class Agent:
    """The base class of agents, which connect an algorithm to a task and save its model.

    A subclass defines `learn`, `predict` and `sample` on the environment's own data.

    Args:
        algorithm: The learning rule and its model, kept as `self.alg`.

    Example:
        >>> import parl, torch
        >>> class Value(parl.Model):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.layer = torch.nn.Linear(4, 1)
        >>> agent = parl.Agent(parl.Algorithm(Value()))
        >>> agent.save("value.pt")
        >>> agent.restore("value.pt")
    """

    def __init__(self, algorithm: Algorithm) -> None:
        if not isinstance(algorithm, Algorithm):
            raise UsageError(f"expected a parl.Algorithm, not a {type(algorithm).__name__}")
        self.alg = algorithm
        self.training = True

    @property
    def algorithm(self) -> Algorithm:
        """The older name of `alg`."""
        return self.alg

    @algorithm.setter
    def algorithm(self, algorithm: Algorithm) -> None:
        self.alg = algorithm

    def get_weights(self) -> OrderedDict[str, NDArray[Any]]:
        """Copy the algorithm's weights to arrays."""
        return self.alg.get_weights()

    def set_weights(self, params: Weights) -> None:
        """Load what `get_weights` gave into the algorithm."""
        self.alg.set_weights(params)

    def save(self, save_path: str | os.PathLike[str], model: nn.Module | None = None) -> None:
        """Save a model as a plain state dict. An interrupted save leaves the earlier file whole.

        The algorithm's target model and optimisers go in the dict's metadata, for `restore`.

        Args:
            save_path: The file to write.
            model: A model to save alone, without those.
        """
        state: Any = (self.alg.model if model is None else model).state_dict()
        if model is None and hasattr(state, "_metadata"):
            state._metadata[_TRAINING] = {type(self.alg).__name__: training_state(self.alg)}
        with atomic.new_file(Path(save_path)) as file:
            _save(state, file)

    def restore(
        self,
        save_path: str | os.PathLike[str],
        model: nn.Module | None = None,
        map_location: Any = None,
    ) -> None:
        """Load what `save` wrote. Only tensors are read: the file cannot run code.

        An algorithm of the same class then learns as the saved one would have. From any other
        file, its target model becomes a copy of the model.

        Args:
            save_path: The file to read.
            model: A model to load into, which leaves the rest of the algorithm as it is.
            map_location: As in `torch.load`, but the CPU by default.
        """
        state = torch.load(save_path, map_location=map_location or "cpu", weights_only=True)
        (self.alg.model if model is None else model).load_state_dict(state)
        if model is None:
            by_class = getattr(state, "_metadata", {}).get(_TRAINING, {})
            restore_training_state(self.alg, by_class.get(type(self.alg).__name__, {}))

    def train(self) -> None:
        """Put the model in training mode."""
        self.alg.model.train()
        self.training = True

    def eval(self) -> None:
        """Put the model in evaluation mode."""
        self.alg.model.eval()
        self.training = False

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """Update the model from experience. For subclasses to define."""
        raise NotImplementedError(f"{type(self).__name__} does not define learn")

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """Choose an action without exploring. For subclasses to define."""
        raise NotImplementedError(f"{type(self).__name__} does not define predict")

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """Choose an action that explores. For subclasses to define."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample")


def _save(state: Mapping[str, Any], file: BinaryIO) -> None:
    try:
        torch.save(state, file)
    except RuntimeError as error:  # from closing the archive, which hides a full disk
        raise error.__context__ if isinstance(error.__context__, OSError) else error from None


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
