"""Whether this processor and this torch have what the quicker layers need."""

import torch
from torch import Tensor

_PRIVATE = (
    (torch.cpu, "_is_avx512_bf16_supported"),
    (torch.ops.mkldnn, "_is_mkldnn_bf16_supported"),
    (torch.ops.mkldnn, "_linear_pointwise"),
    (torch.ops.mkldnn, "_reorder_linear_weight"),
    (torch.ops.onednn, "qlinear_pointwise"),
    (torch.ops.onednn, "qlinear_prepack"),
    (torch.ops.quantized, "linear_dynamic_fp16"),
    (torch.ops.quantized, "linear_prepack_fp16"),
)


def has_kernels() -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and all(hasattr(home, name) for home, name in _PRIVATE)


def is_quick_at_bfloat16() -> bool:
    """Whether this processor multiplies bfloat16 itself. Others emulate it, and are far slower."""
    # torch and oneDNN can each be held to older instructions than the processor has.
    return bool(
        has_kernels()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        and torch.cpu._is_avx512_bf16_supported()
    )


def times_transposed(left: Tensor, right: Tensor) -> Tensor:
    """left · rightᵀ, by the operator that `torch.compile` uses for a CPU's linear layers."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return product
