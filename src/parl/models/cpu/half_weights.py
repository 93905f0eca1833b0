"""Products with frozen bfloat16 weights on a CPU, each weight packed once for its kernel.

Decoding is bound by reading the weights, so they stay in 16 bits for FBGEMM's float32
products. Float16 holds a bfloat16 weight exactly, or within 3e-8 if that is tiny. Some processors
multiply twice as fast once the rows are rounded to bfloat16, and there oneDNN's layout is used.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from parl.models.cpu.support import has_kernels, times_transposed

# From this many rows on, float32's quicker kernel pays for the weight's width, or for widening it.
_MANY_ROWS = {torch.float32: 24, torch.bfloat16: 96}
# By weight, so that the models around one base share these too.
_PACKED = WeakTensorKeyDictionary()
# From what is added to the product, and the rows.
Kernel = Callable[[Tensor | None, Tensor], Tensor]


def can_pack(weight: Tensor) -> bool:
    return (
        has_kernels()
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and weight.is_cpu
        and weight.dtype == torch.bfloat16
        and all(abs(end) <= torch.finfo(torch.float16).max for end in weight.detach().aminmax())
    )


def frozen_product(weight: Tensor, rounds: bool) -> Callable[[Tensor], Tensor]:
    """From float32 rows to rows · weightᵀ, without gradients. The weight is packed now."""
    if not can_pack(weight):
        wide = weight.float().T
        return lambda rows: rows @ wide
    dtype = torch.bfloat16 if rounds else torch.float32
    kernel = _kernel_for(weight.to(dtype))
    return lambda rows: kernel(None, rows.to(dtype)).float()


def times_frozen(rows: Tensor, weight: Tensor, rounds: bool) -> Tensor:
    """rows · weightᵀ, for a weight that never changes. With `rounds`, it is in bfloat16."""
    return plus_frozen(None, rows.bfloat16() if rounds else rows, weight).to(rows.dtype)


def plus_frozen(start: Tensor | None, rows: Tensor, weight: Tensor) -> Tensor:
    """start + rows · weightᵀ, rounded once. Only bfloat16 rows take a `start`."""
    total: Tensor = (_Product.apply if torch.is_grad_enabled() else _multiply)(start, rows, weight)
    return total


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, start: Tensor | None, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.weight = weight
        return _multiply(start, rows, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        for_start, for_rows, _ = ctx.needs_input_grad
        # A packed transpose would be one more copy of the weights, and is no quicker.
        product = gradient @ ctx.weight.to(gradient.dtype) if for_rows else None
        return gradient if for_start else None, product, None


def _multiply(start: Tensor | None, rows: Tensor, weight: Tensor) -> Tensor:
    if rows.dtype == torch.float32 and len(rows) >= _MANY_ROWS[weight.dtype]:
        return times_transposed(rows, weight.float())
    kernels = _PACKED.setdefault(weight, {})
    if (kernel := kernels.get(rows.dtype)) is None:
        with torch.inference_mode(False):  # learning may use it too
            kernel = kernels[rows.dtype] = _kernel_for(weight.detach().to(rows.dtype))
    total: Tensor = kernel(start, rows)
    return total


def _kernel_for(matrix: Tensor) -> Kernel:
    if matrix.dtype == torch.float32:
        halves = torch.ops.quantized.linear_prepack_fp16(matrix.contiguous(), None)
        return lambda _, rows: torch.ops.quantized.linear_dynamic_fp16(rows, halves)
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return lambda start, rows: rows @ matrix.T if start is None else start.addmm(rows, matrix.T)
    blocked = torch.ops.mkldnn._reorder_linear_weight(matrix, None)
    linear = torch.ops.mkldnn._linear_pointwise
    return lambda start, rows: (
        linear.default(rows, blocked, None, "none", [], "")
        if start is None
        else linear.binary(rows, start, blocked, None, "add")
    )
