"""Fused attention under a mask, for the block cache and for prefix trees."""

import torch
from torch import Tensor


def additive_mask(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    """Made once here; attention would make it from a boolean mask in every layer."""
    return hidden.to(dtype).masked_fill_(hidden, -torch.inf)


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None
) -> Tensor:
    """All as (batch, heads, tokens, size). Keys and values may have fewer heads."""
    repeats = query.shape[1] // key.shape[1]
    if repeats > 1 and not query.is_cpu:
        # A GPU's fused kernels take a mask or shared key heads, but not both.
        key, value = key.repeat_interleave(repeats, dim=1), value.repeat_interleave(repeats, dim=1)
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, scale=scale, enable_gqa=key.shape[1] < query.shape[1]
    )
