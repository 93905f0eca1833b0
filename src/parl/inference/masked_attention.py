"""PyTorch's fused attention, for the block cache and for prefix trees."""

import torch
from torch import Tensor


def additive_mask(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    """Made once here; attention would make it from a boolean mask in every layer."""
    return hidden.to(dtype).masked_fill_(hidden, -torch.inf)


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None, mask: Tensor | None = None
) -> Tensor:
    """Causal, unless there is a mask. All as (batch, heads, tokens, size).

    Keys and values may have fewer heads. Of a GPU's kernels only flash attention takes those, and
    it takes neither a mask nor float32.
    """
    repeats = query.shape[1] // key.shape[1]
    is_flash = mask is None and value.dtype != torch.float32
    if repeats > 1 and not (query.is_cpu or is_flash):
        key, value = key.repeat_interleave(repeats, dim=1), value.repeat_interleave(repeats, dim=1)
        repeats = 1
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=repeats > 1
    )
