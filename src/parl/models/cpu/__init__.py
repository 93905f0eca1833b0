"""Quicker linear layers on x86 processors. Only this package calls torch's private CPU operators.

Where `has_kernels` is false, on another processor or in a torch that has dropped one of them, every
layer stays a plain one.
"""

from parl.models.cpu.half_weights import can_pack, frozen_product, plus_frozen, times_frozen
from parl.models.cpu.onednn import OneDnnLinear, times_float32, use_onednn, widen_frozen
from parl.models.cpu.packed import packed_linear
from parl.models.cpu.support import has_kernels, is_quick_at_bfloat16

__all__ = [
    "OneDnnLinear",
    "can_pack",
    "frozen_product",
    "has_kernels",
    "is_quick_at_bfloat16",
    "packed_linear",
    "plus_frozen",
    "times_float32",
    "times_frozen",
    "use_onednn",
    "widen_frozen",
]
