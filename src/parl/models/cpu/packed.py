"""Frozen linear layers for many rows at a time: in 8 bits where that is quicker, or in float32."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

_ROWS_STEP = 32


def packed_linear(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    if _has_vnni():
        return Int8Linear(weight, bias)
    blocked = torch.ops.mkldnn._reorder_linear_weight(weight, None)
    linear = torch.ops.mkldnn._linear_pointwise
    return lambda rows: linear(_padded(rows), blocked, bias, "none", [], "")[: len(rows)]


class Int8Linear:
    """Each token has a range of its own, so a result does not depend on what is read beside it."""

    def __init__(self, weight: Tensor, bias: Tensor, largest: int = 127) -> None:
        self._scales = weight.abs().amax(1).clamp(min=1e-9) / largest
        whole = (weight / self._scales[:, None]).round_()
        self._constants = torch.stack([whole.sum(1) * self._scales, bias])
        self._packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, states: Tensor) -> Tensor:
        low, high = states.amin(1, keepdim=True), states.amax(1, keepdim=True)
        step = (high - low).clamp(min=1e-9) / 255
        whole = _padded((states - low).div_(step).add_(0.5).to(torch.uint8))
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(whole, 1.0, 0, self._packed, self._scales, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )[: len(states)]
        return product.mul_(step).addmm_(torch.cat([low, torch.ones_like(low)], 1), self._constants)


@cache
def _has_vnni() -> bool:
    """Without those instructions 8 bits are hardly quicker, and two products overflow their sum."""
    rows = torch.ones(_ROWS_STEP, 64).index_fill_(1, torch.tensor(0), 0)
    sums = Int8Linear(torch.ones(64, 64), torch.zeros(64))(rows)
    return bool((sums - 63).abs().max() < 0.1)


def _padded(rows: Tensor) -> Tensor:
    """oneDNN keeps a kernel for each shape that it meets, which would add up to gigabytes."""
    return functional.pad(rows, (0, 0, 0, -len(rows) % _ROWS_STEP))
