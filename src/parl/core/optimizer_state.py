"""Optimisers' state as named tensors, which a checkpoint can hold without a pickle."""

from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.optim import Optimizer


def optimizer_tensors(optimizers: Sequence[Optimizer]) -> dict[str, Tensor]:
    return {
        f"{number}.{parameter}.{name}": value
        for number, optimizer in enumerate(optimizers)
        for parameter, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }


def restore_optimizers(optimizers: Sequence[Optimizer], tensors: Mapping[str, Tensor]) -> None:
    states = [optimizer.state_dict() for optimizer in optimizers]
    for key, value in tensors.items():
        number, parameter, name = key.split(".")
        states[int(number)]["state"].setdefault(int(parameter), {})[name] = value
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(state)
