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
    key, value = _for_every_head(query, key, value)
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, scale=scale, enable_gqa=key.shape[1] < query.shape[1]
    )


def causal_attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """With no mask, a GPU can use flash attention for 16-bit numbers."""
    if query.dtype == value.dtype == torch.float32:
        key, value = _for_every_head(query, key, value)
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, is_causal=True, scale=scale, enable_gqa=key.shape[1] < query.shape[1]
    )


def _for_every_head(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """Of a GPU's fused kernels, the one that takes a mask or float32 takes no shared key heads."""
    repeats = query.shape[1] // key.shape[1]
    if repeats == 1 or query.is_cpu:
        return key, value
    return key.repeat_interleave(repeats, dim=1), value.repeat_interleave(repeats, dim=1)
