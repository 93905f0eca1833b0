"""A frozen linear layer in 8 bits."""

import torch
from torch import Tensor
from torch.nn import functional

_ROWS_STEP = 32


class Int8Linear:
    """Each token has a range of its own, so a result does not depend on what is read beside it."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        # Seven bits: without VNNI, two products are summed in 16 bits, and would overflow.
        self._scales = weight.abs().amax(1).clamp(min=1e-9) / 63
        whole = (weight / self._scales[:, None]).round_()
        self._constants = torch.stack([whole.sum(1) * self._scales, bias])
        self._packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, states: Tensor) -> Tensor:
        low, high = states.amin(1, keepdim=True), states.amax(1, keepdim=True)
        step = (high - low).clamp(min=1e-9) / 255
        whole = (states - low).div_(step).add_(0.5).to(torch.uint8)
        # oneDNN keeps a kernel for each shape that it meets, which would add up to gigabytes.
        whole = functional.pad(whole, (0, 0, 0, -len(states) % _ROWS_STEP))
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(whole, 1.0, 0, self._packed, self._scales, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )[: len(states)]
        return product.mul_(step).addmm_(torch.cat([low, torch.ones_like(low)], 1), self._constants)
