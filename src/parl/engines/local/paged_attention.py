"""Attention over a block cache, for the new tokens of many sequences laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl.engines.local.attention_plan import AttentionGroup, Span, plan_groups
from parl.engines.local.blocks import BLOCK
from parl.engines.local.masked_attention import additive_mask, masked_attention

# Keys and values are gathered for this many bytes at a time: on a CPU, what its cache holds.
_GATHER_BYTES = {"cpu": 4 << 20}
_GATHER_BYTES_ELSEWHERE = 1 << 30


@dataclass
class _Placed:
    """A group on the device."""

    queries: Tensor
    blocks: Tensor
    mask: Tensor
    is_decoding: bool


class PagedCache:
    """Each layer's keys and values, as (slots, heads, size). A block is `BLOCK` slots."""

    def __init__(self, like: Sequence[Tensor], blocks: int) -> None:
        self._pools = [t.new_empty(blocks * BLOCK, t.shape[1], t.shape[3]) for t in like]
        self._cleared = 0
        self._device, self._dtype = like[1].device, like[1].dtype
        gather_bytes = _GATHER_BYTES.get(self._device.type, _GATHER_BYTES_ELSEWHERE)
        self._gather_blocks = gather_bytes // (BLOCK * (like[0].nbytes + like[1].nbytes))

    def clear_up_to(self, blocks: int) -> None:
        """A masked slot is still multiplied, so it must be finite. Unused ones stay unpaged."""
        if blocks * BLOCK > self._cleared:
            start, self._cleared = self._cleared, (blocks + 16) * BLOCK
            for pool in self._pools:
                pool[start : self._cleared] = 0

    def plan(self, spans: Sequence[Span]) -> None:
        """Prepare the forward pass over these spans' tokens, in this order."""
        self._slots = self._tensor(
            [s.blocks[p // BLOCK] * BLOCK + p % BLOCK for s in spans for p in range(s.start, s.end)]
        )
        groups = plan_groups(spans, self._gather_blocks)
        self._groups = list(map(self._place, groups))
        order = np.concatenate([group.queries.ravel() for group in groups])
        places = np.empty(len(self._slots), dtype=np.int64)
        places[order] = np.arange(len(order))
        self._places = self._tensor(places)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        pools = self._pools[2 * layer : 2 * layer + 2]
        # All writes come first, so a span can read a prefix that this very pass computes.
        for pool, states in zip(pools, (key, value), strict=True):
            pool.index_copy_(0, self._slots, states[0].transpose(0, 1).to(pool.dtype))
        heads, key_heads = query.shape[1], key.shape[1]
        by_token, outputs = query[0].transpose(0, 1), []
        for group in self._groups:
            spans, width = group.queries.shape
            keys, values = (
                pool.view(-1, BLOCK * key_heads * pool.shape[2])
                .index_select(0, group.blocks)
                .view(spans, -1, *pool.shape[1:])
                .transpose(1, 2)
                for pool in pools
            )
            queries = by_token.index_select(0, group.queries.view(-1))
            # When decoding, the heads that share a key head pose as more queries of that head.
            posing = heads // key_heads if group.is_decoding else 1
            if group.mask.shape[2] < width * posing:
                group.mask = group.mask.repeat_interleave(posing, dim=2)
            queries = queries.view(spans, width, heads // posing, posing, -1).transpose(1, 2)
            output = masked_attention(queries.flatten(2, 3), keys, values, group.mask, scale)
            output = output.unflatten(2, (width, posing)).transpose(1, 2)
            outputs.append(output.reshape(spans * width, heads, -1))
        return torch.cat(outputs).index_select(0, self._places)[None]

    def _place(self, group: AttentionGroup) -> _Placed:
        within = torch.arange(BLOCK, device=self._device)
        seen_at = (self._tensor(group.block_starts)[..., None] + within).flatten(2)
        hidden = seen_at > self._tensor(group.positions)[..., None]
        queries, blocks = self._tensor(group.queries), self._tensor(group.blocks.ravel())
        return _Placed(
            queries, blocks, additive_mask(hidden[:, None], self._dtype), group.is_decoding
        )

    def _tensor(self, indices: Any) -> Tensor:
        return torch.from_numpy(np.asarray(indices, dtype=np.int64)).to(self._device)
