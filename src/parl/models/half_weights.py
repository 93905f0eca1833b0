"""Float32 products with frozen weights that are packed once, in 16 bits, for FBGEMM.

Decoding is bound by reading the weights, and this reads half as many bytes. Float16 holds
a bfloat16 weight exactly, or within 3e-8 if that is tiny.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

# By weight, so that the models around one base share these too. The transposed are for gradients.
_PACKED = {False: WeakTensorKeyDictionary(), True: WeakTensorKeyDictionary()}


def can_pack(weight: Tensor) -> bool:
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX2"
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and hasattr(torch.ops.quantized, "linear_dynamic_fp16")
        and weight.dtype == torch.bfloat16
        and bool(weight.abs().max() <= torch.finfo(torch.float16).max)
    )


def times_frozen(rows: Tensor, weight: Tensor) -> Tensor:
    """rows · weightᵀ, for a weight that never changes."""
    product: Tensor = (_Product.apply if rows.requires_grad else _multiply)(rows, weight)
    return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.weight = weight
        return _multiply(rows, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _multiply(gradient, ctx.weight, transposed=True), None


def _multiply(rows: Tensor, weight: Tensor, transposed: bool = False) -> Tensor:
    if (packed := _PACKED[transposed].get(weight)) is None:
        wide = (weight.T if transposed else weight).float().contiguous()
        packed = _PACKED[transposed][weight] = torch.ops.quantized.linear_prepack_fp16(wide, None)
    product: Tensor = torch.ops.quantized.linear_dynamic_fp16(rows, packed)
    return product
