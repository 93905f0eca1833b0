"""Float32 rows times frozen bfloat16 weights, on a CPU.

Decoding is bound by reading the weights, so they are packed once, in 16 bits, for FBGEMM's float32
products. Float16 holds a bfloat16 weight exactly, or within 3e-8 if that is tiny. Many rows are
bound by arithmetic, which some processors do twice as fast once the rows are rounded to bfloat16.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

# By weight, so that the models around one base share these too. The transposed are for gradients.
_PACKED = {False: WeakTensorKeyDictionary(), True: WeakTensorKeyDictionary()}
_NARROWED = WeakTensorKeyDictionary()
# Up to this many rows, rounding them gains nothing.
_FEW_ROWS = 16


def is_quick_at_bfloat16() -> bool:
    """Whether this processor multiplies bfloat16 itself. Others emulate it, and are far slower."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def can_pack(weight: Tensor) -> bool:
    return (
        torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and hasattr(torch.ops.quantized, "linear_dynamic_fp16")
        and weight.dtype == torch.bfloat16
        and bool(weight.abs().max() <= torch.finfo(torch.float16).max)
    )


def times_frozen(rows: Tensor, weight: Tensor, rounds: bool) -> Tensor:
    """rows · weightᵀ, for a weight that never changes. With `rounds`, it may be in bfloat16."""
    product: Tensor = (_Product.apply if rows.requires_grad else _multiply)(rows, weight, rounds)
    return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, rounds: bool) -> Tensor:
        ctx.weight, ctx.rounds = weight, rounds
        return _multiply(rows, weight, rounds)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if ctx.rounds:  # however few the rows, which saves packing a second copy
            return (gradient.bfloat16() @ _narrowed(ctx.weight)).float(), None, None
        return _exactly(gradient, ctx.weight, transposed=True), None, None


def _multiply(rows: Tensor, weight: Tensor, rounds: bool) -> Tensor:
    if rounds and len(rows) > _FEW_ROWS:
        return torch.nn.functional.linear(rows.bfloat16(), _narrowed(weight)).float()
    return _exactly(rows, weight)


def _exactly(rows: Tensor, weight: Tensor, transposed: bool = False) -> Tensor:
    if (packed := _PACKED[transposed].get(weight)) is None:
        wide = (weight.T if transposed else weight).float().contiguous()
        packed = _PACKED[transposed][weight] = torch.ops.quantized.linear_prepack_fp16(wide, None)
    product: Tensor = torch.ops.quantized.linear_dynamic_fp16(rows, packed)
    return product


def _narrowed(weight: Tensor) -> Tensor:
    """A head that is also the embedding has been widened."""
    if weight.dtype == torch.bfloat16:
        return weight
    if (narrow := _NARROWED.get(weight)) is None:
        with torch.inference_mode(False):  # learning uses it too
            narrow = _NARROWED[weight] = weight.bfloat16()
    assert isinstance(narrow, Tensor)
    return narrow
