"""How a model learns."""

from collections import OrderedDict
from typing import Any

from numpy.typing import NDArray

from parl.core.model import Model, Weights
from parl.errors import UsageError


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
