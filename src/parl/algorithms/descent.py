"""A step of gradient descent. On small networks its bookkeeping costs more than its arithmetic."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from parl.errors import UsageError


def adam(parameters: Iterable[Tensor], lr: float, eps: float = 1e-8) -> torch.optim.Adam:
    if lr is None or not lr >= 0:
        raise UsageError(f"a learning rate must be a number that is not negative, not {lr}")
    return torch.optim.Adam(list(parameters), float(lr), eps=eps, fused=True)


def descend(
    optimizer: torch.optim.Optimizer,
    loss: Tensor,
    max_norm: float | None = None,
    lr: float | None = None,
) -> Tensor:
    """One step, which computes the gradients of the optimiser's own parameters only."""
    parameters = []
    for group in optimizer.param_groups:
        group["lr"] = group["lr"] if lr is None else float(lr)
        parameters += [parameter for parameter in group["params"] if parameter.requires_grad]
    for parameter in parameters:
        parameter.grad = None
    loss.backward(inputs=parameters)
    if max_norm is not None:
        _clip([parameter.grad for parameter in parameters if parameter.grad is not None], max_norm)
    with _without_subnormals():
        optimizer.step()
    return loss.detach()


def _clip(gradients: list[Tensor], max_norm: float) -> None:
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp(max=1))


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Adam's moments for dead units decay to subnormal numbers, on which a CPU is very slow."""
    were_flushed = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(were_flushed)
