"""Attention over a block cache, for the new tokens of many sequences laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl.inference.attention_plan import AttentionGroup, Span, plan_groups
from parl.inference.blocks import BLOCK
from parl.inference.masked_attention import additive_mask, fused_attention

# Keys and values are gathered for this many bytes at a time: on a CPU, what its cache holds.
_GATHER_BYTES = {"cpu": 8 << 20}
_GATHER_BYTES_ELSEWHERE = 1 << 30


@dataclass
class _Placed:
    """A group on the device."""

    queries: Tensor
    blocks: Tensor | slice
    mask: Tensor
    is_decoding: bool


class PagedCache:
    """Each layer's keys beside its values, as (blocks, slots, heads, size of both)."""

    block = BLOCK

    def __init__(self, like: Sequence[Tensor], blocks: int) -> None:
        tokens = [torch.cat(pair, dim=3) for pair in zip(like[::2], like[1::2], strict=True)]
        self._pools = [t.new_empty(blocks, BLOCK, t.shape[1], t.shape[3]) for t in tokens]
        self._cleared = 0
        self._device, self._dtype = like[1].device, like[1].dtype
        gather_bytes = _GATHER_BYTES.get(self._device.type, _GATHER_BYTES_ELSEWHERE)
        self._gather_blocks = gather_bytes // (BLOCK * tokens[0].nbytes)

    def plan(self, spans: Sequence[Span]) -> None:
        """Prepare the forward pass over these spans' tokens, in this order."""
        self._clear_up_to(max(max(span.blocks) for span in spans) + 1)
        self._slots = self._tensor([slot for span in spans for slot in span.slots(BLOCK)])
        groups = plan_groups(spans, self._gather_blocks)
        self._groups = list(map(self._place, groups))
        order = np.concatenate([group.queries.ravel() for group in groups])
        places = np.empty(len(self._slots), dtype=np.int64)
        places[order] = np.arange(len(order))
        is_in_order = len(groups) == 1 and np.array_equal(order, np.arange(len(places)))
        self._places = None if is_in_order else self._tensor(places)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        pool, heads, sizes = self._pools[layer], query.shape[1], [key.shape[3], value.shape[3]]
        # All writes come first, so a span can read a prefix that this very pass computes.
        states = torch.cat([key, value], dim=3)[0].transpose(0, 1).to(pool.dtype)
        pool.flatten(0, 1).index_copy_(0, self._slots, states)
        by_token = query[0].transpose(0, 1)
        outputs: list[Tensor] = []
        for group in self._groups:
            (spans, width), blocks = group.queries.shape, group.blocks
            read = pool[blocks] if isinstance(blocks, slice) else pool.index_select(0, blocks)
            keys, values = read.view(spans, -1, *pool.shape[2:]).transpose(1, 2).split(sizes, dim=3)
            queries = by_token
            if self._places is not None:
                queries = by_token.index_select(0, group.queries.view(-1))
            # When decoding, the heads that share a key head pose as more queries of that head.
            posing = heads // key.shape[1] if group.is_decoding else 1
            if group.mask.shape[2] < width * posing:
                group.mask = group.mask.repeat_interleave(posing, dim=2)
            queries = queries.view(spans, width, heads // posing, posing, -1).transpose(1, 2)
            output = fused_attention(queries.flatten(2, 3), keys, values, scale, group.mask)
            output = output.unflatten(2, (width, posing)).transpose(1, 2)
            outputs.append(output.reshape(1, spans * width, heads, -1))
        if self._places is None:
            return outputs[0]
        return torch.cat(outputs, dim=1).index_select(1, self._places)

    def _clear_up_to(self, blocks: int) -> None:
        """A masked slot is still multiplied, so it must be finite. Unused ones stay unpaged."""
        if blocks > self._cleared:
            start, self._cleared = self._cleared, blocks + 16
            for pool in self._pools:
                pool[start : self._cleared] = 0

    def _place(self, group: AttentionGroup) -> _Placed:
        within = torch.arange(BLOCK, device=self._device)
        seen_at = (self._tensor(group.block_starts)[..., None] + within).flatten(2)
        hidden = seen_at > self._tensor(group.positions)[..., None]
        numbers = group.blocks.ravel()
        blocks = slice(numbers[0], numbers[-1] + 1) if group.is_in_place else self._tensor(numbers)
        mask = additive_mask(hidden[:, None], self._dtype)
        return _Placed(self._tensor(group.queries), blocks, mask, group.is_decoding)

    def _tensor(self, indices: Any) -> Tensor:
        return torch.from_numpy(np.asarray(indices, dtype=np.int64)).to(self._device)
