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

from parl.models.cpu.support import has_kernels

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
        product = _multiply(None, gradient, ctx.weight, transposed=True) if for_rows else None
        return gradient if for_start else None, product, None


def _multiply(
    start: Tensor | None, rows: Tensor, weight: Tensor, transposed: bool = False
) -> Tensor:
    kernels = _PACKED.setdefault(weight, {})
    if (kernel := kernels.get((rows.dtype, transposed))) is None:
        with torch.inference_mode(False):  # learning may use it too
            matrix = weight.detach().to(rows.dtype)
            kernel = kernels[rows.dtype, transposed] = _kernel_for(matrix, transposed)
    total: Tensor = kernel(start, rows)
    return total


def _kernel_for(matrix: Tensor, transposed: bool = False) -> Kernel:
    matrix = matrix.T if transposed else matrix
    if matrix.dtype == torch.float32:
        halves = torch.ops.quantized.linear_prepack_fp16(matrix.contiguous(), None)
        return lambda _, rows: torch.ops.quantized.linear_dynamic_fp16(rows, halves)
    # Packing for gradients too would take a third copy, to save 2% of an update.
    if transposed or not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return lambda start, rows: rows @ matrix.T if start is None else start.addmm(rows, matrix.T)
    blocked = torch.ops.mkldnn._reorder_linear_weight(matrix, None)
    linear = torch.ops.mkldnn._linear_pointwise
    return lambda start, rows: (
        linear.default(rows, blocked, None, "none", [], "")
        if start is None
        else linear.binary(rows, start, blocked, None, "add")
    )
