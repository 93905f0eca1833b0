"""Keys and values: a row for each running sequence, and blocks of the prefixes seen before."""

from array import array
from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

BLOCK = 16
_ROW_STEP, _LENGTH_STEP = 16, 8 * BLOCK


def block_keys(ids: Sequence[int]) -> list[bytes]:
    """A key for each whole block, which depends on every token up to the block's end."""
    hasher, keys = blake2b(digest_size=16), []
    for end in range(BLOCK, len(ids) + 1, BLOCK):
        hasher.update(array("q", ids[end - BLOCK : end]))
        keys.append(hasher.digest())
    return keys


class RowCache(Cache):
    """A transformers cache whose rows have lengths of their own and are written in place.

    `tensors` holds each layer's keys and then its values, as (rows, heads, length, size).
    """

    def __init__(self, like: Sequence[Tensor], max_tokens: int) -> None:
        super().__init__(layers=[])
        self.tensors = [t.new_zeros(0, t.shape[1], 0, t.shape[3]) for t in like]
        self._max_tokens = max_tokens

    def reserve(self, rows: int, length: int) -> None:
        """Make room. What lies beyond `rows` or `length` may be dropped."""
        old_rows, _, old_length, _ = self.tensors[0].shape
        if rows <= old_rows and length <= old_length:
            return
        length = _round_up(length, _LENGTH_STEP)
        roomy = max(_round_up(rows, _ROW_STEP), old_rows), max(length, old_length)
        if roomy[0] * roomy[1] <= self._max_tokens:
            rows, length = roomy
        kept = slice(min(rows, old_rows)), slice(None), slice(min(length, old_length))
        for index, old in enumerate(self.tensors):
            # Zeros, because a masked position is still multiplied and so must be finite.
            self.tensors[index] = old.new_zeros(rows, old.shape[1], length, old.shape[3])
            self.tensors[index][kept] = old[kept]

    def aim(self, first_row: int, positions: Tensor, length: int) -> None:
        """Say where the next forward pass writes, and how far it reads."""
        self._rows = slice(first_row, first_row + len(positions))
        self._where = torch.arange(len(positions), device=positions.device)[:, None], positions
        self._length = length

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self._write(2 * layer_idx, key_states), self._write(2 * layer_idx + 1, value_states)

    def move(self, source: int, target: int, length: int) -> None:
        for tensor in self.tensors:
            tensor[target, :, :length] = tensor[source, :, :length]

    def _write(self, index: int, states: Tensor) -> Tensor:
        rows = self.tensors[index][self._rows]
        rows.transpose(1, 2)[self._where] = states.transpose(1, 2).to(rows.dtype)
        return rows[:, :, : self._length]


class PrefixCache:
    """Blocks copied out of rows, by key. When it is full, the least recently used makes way."""

    def __init__(self, rows: RowCache, max_tokens: int) -> None:
        self._rows = rows
        self._capacity = max(max_tokens // BLOCK, 1)
        self._blocks = [
            t.new_empty(self._capacity, t.shape[1], BLOCK, t.shape[3]) for t in rows.tensors
        ]
        self._slots: OrderedDict[bytes, int] = OrderedDict()

    def match(self, keys: Sequence[bytes]) -> int:
        """How many of the leading keys are held."""
        return next((i for i, key in enumerate(keys) if key not in self._slots), len(keys))

    def load(self, first_row: int, keys_by_row: Sequence[Sequence[bytes]]) -> None:
        """Fill the start of consecutive rows. All the keys must be held."""
        places = [
            (row, block, self._slots[key])
            for row, keys in enumerate(keys_by_row, first_row)
            for block, key in enumerate(keys)
        ]
        if places:
            rows, blocks, slots = torch.tensor(places, device=self._blocks[0].device).T
            for in_rows, held in zip(self._rows_as_blocks(), self._blocks, strict=True):
                in_rows[rows, blocks] = held[slots]

    def store(self, keys_by_row: dict[int, list[bytes]]) -> None:
        sources: dict[int, tuple[int, int]] = {}  # by slot, since a slot may be taken twice
        for row, keys in keys_by_row.items():
            # Last block first, so that a prefix outlives what was built on it.
            for block, key in reversed(list(enumerate(keys))):
                if key not in self._slots:
                    is_full = len(self._slots) == self._capacity
                    slot = self._slots.popitem(last=False)[1] if is_full else len(self._slots)
                    self._slots[key] = slot
                    sources[slot] = row, block
                self._slots.move_to_end(key)
        if sources:
            places = [(row, block, slot) for slot, (row, block) in sources.items()]
            rows, blocks, slots = torch.tensor(places, device=self._blocks[0].device).T
            for in_rows, held in zip(self._rows_as_blocks(), self._blocks, strict=True):
                held[slots] = in_rows[rows, blocks]

    def _rows_as_blocks(self) -> list[Tensor]:
        """Views of shape (rows, blocks, heads, BLOCK, size)."""
        return [t.unflatten(2, (-1, BLOCK)).transpose(1, 2) for t in self._rows.tensors]


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
