"""How an algorithm meets its task, and is saved."""

import os
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import torch
from numpy.typing import NDArray
from torch import nn

from parl.core.algorithm import Algorithm
from parl.core.model import Weights
from parl.core.training_state import restore_training_state, training_state
from parl.errors import UsageError
from parl.files import atomic

# In a state dict's metadata, which torch saves with it and which is none of its keys.
_TRAINING = "parl.training_state"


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
