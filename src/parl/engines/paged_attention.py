"""Attention over a block cache, for the new tokens of many sequences laid end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl.engines.blocks import BLOCK
from parl.engines.masked_attention import additive_mask, masked_attention

# Keys and values are gathered for this many bytes at a time: on a CPU, what its cache holds.
_GATHER_BYTES = {"cpu": 4 << 20}
_GATHER_BYTES_ELSEWHERE = 1 << 30


@dataclass(frozen=True)
class Span:
    """The positions of one sequence that a forward pass computes, and all its blocks."""

    start: int
    end: int
    blocks: list[int]

    @property
    def width(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class _Group:
    """Spans that attend together, each padded to the widest and the longest."""

    queries: Tensor  # (spans, width): places in the forward pass
    blocks: Tensor
    mask: Tensor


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
        firsts = np.cumsum([0, *(span.width for span in spans)])
        self._groups: list[_Group] = []
        places, offset = np.empty(firsts[-1], dtype=np.int64), 0
        for members in self._alike(spans):
            group = [spans[member] for member in members]
            width, length = max(s.width for s in group), max(len(s.blocks) for s in group)
            steps = np.minimum(np.arange(width), [[span.width - 1] for span in group])
            queries = firsts[members, None] + steps
            # Padding repeats a span's last query, so either copy of its result will do.
            places[queries.ravel()] = offset + np.arange(queries.size)
            offset += queries.size
            positions = self._tensor(steps + np.array([[span.start] for span in group]))
            future = torch.arange(length * BLOCK, device=self._device) > positions[:, None, :, None]
            blocks = [b for s in group for b in s.blocks + s.blocks[:1] * (length - len(s.blocks))]
            mask = additive_mask(future, self._dtype)
            self._groups.append(_Group(self._tensor(queries), self._tensor(blocks), mask))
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
            queries = by_token[group.queries]
            if width == 1:
                # The heads that share a key head pose as its queries, so it is read once.
                queries = queries.view(spans, key_heads, heads // key_heads, -1)
                output = masked_attention(queries, keys, values, group.mask, scale)
            else:
                queries = queries.transpose(1, 2)
                output = masked_attention(queries, keys, values, group.mask, scale).transpose(1, 2)
            outputs.append(output.reshape(spans * width, heads, -1))
        return torch.cat(outputs)[self._places][None]

    def _alike(self, spans: Sequence[Span]) -> Iterator[list[int]]:
        """The spans' numbers, in groups of similar width and length that fit one gather."""

        def shape(number: int) -> tuple[int, int]:
            return spans[number].width.bit_length(), len(spans[number].blocks)

        members: list[int] = []
        for number in sorted(range(len(spans)), key=shape):
            width, length = shape(number)
            is_full = (len(members) + 1) * length > self._gather_blocks
            if members and (is_full or width != shape(members[0])[0]):
                yield members
                members = []
            members.append(number)
        yield members

    def _tensor(self, indices: Any) -> Tensor:
        return torch.from_numpy(np.asarray(indices, dtype=np.int64)).to(self._device)
