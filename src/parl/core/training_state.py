"""What an algorithm needs beside its weights to go on as it would have, as named tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from parl.core.optimizer_state import optimizer_tensors, restore_optimizers


def training_state(algorithm: Any) -> dict[str, Tensor]:
    """Its `target_model`, its optimisers, and the numbers that it names in `_learned`."""
    state = prefixed("target", target.state_dict()) if (target := target_of(algorithm)) else {}
    for name, optimizer in _optimizers(algorithm).items():
        moments = optimizer_tensors([optimizer])
        if all(isinstance(value, Tensor) for value in moments.values()):  # L-BFGS keeps lists
            state |= prefixed(f"moments/{name}", moments)
            state[f"sizes/{name}"] = _sizes(optimizer)
            # A rate that was set along the way. Otherwise that of a new algorithm should hold.
            rates = [float(group.get("lr", 0)) for group in optimizer.param_groups]
            if any(rate != optimizer.defaults.get("lr", 0) for rate in rates):
                state[f"rates/{name}"] = torch.tensor(rates, dtype=torch.float64)
    for name in getattr(algorithm, "_learned", ()):
        value = getattr(algorithm, name)
        state[f"learned/{name}"] = torch.as_tensor(value, dtype=torch.float64).detach().clone()
    return state


def restore_training_state(algorithm: Any, state: Mapping[str, Tensor]) -> None:
    """A target model that the state lacks becomes a copy of the model. An optimiser of other
    weights, as when layers have been frozen since, stays as it is."""
    if target := target_of(algorithm):
        target.load_state_dict(within("target", state) or algorithm.model.state_dict())
    for name, optimizer in _optimizers(algorithm).items():
        if not torch.equal(
            state.get(f"sizes/{name}", torch.zeros(0)).cpu().long(), _sizes(optimizer)
        ):
            continue
        optimizer.state.clear()
        restore_optimizers([optimizer], within(f"moments/{name}", state))
        for group, rate in zip(
            optimizer.param_groups, state.get(f"rates/{name}", ()), strict=False
        ):
            group["lr"] = float(rate)
    for name, saved in within("learned", state).items():
        if isinstance(own := getattr(algorithm, name), Tensor):
            own.detach().copy_(saved)
        else:
            setattr(algorithm, name, type(own)(saved.item()))


def target_of(algorithm: Any) -> nn.Module | None:
    target = getattr(algorithm, "target_model", None)
    return (
        target if isinstance(target, nn.Module) and type(target) is type(algorithm.model) else None
    )


def prefixed(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": value for name, value in state.items()}


def within(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {key.removeprefix(start): value for key, value in state.items() if key.startswith(start)}


def _optimizers(algorithm: Any) -> dict[str, Optimizer]:
    return {name: value for name, value in vars(algorithm).items() if isinstance(value, Optimizer)}


def _sizes(optimizer: Optimizer) -> Tensor:
    sizes = [weight.numel() for group in optimizer.param_groups for weight in group["params"]]
    return torch.tensor(sizes)
