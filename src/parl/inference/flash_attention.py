"""A block cache that flash attention reads in place, with no copy and no mask. It needs a GPU."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from parl.inference.attention_plan import Span
from parl.inference.masked_attention import fused_attention


class FlashCache:
    """Each layer's keys and values, as (blocks, slots, heads, size)."""

    block = 256  # the least that FlashAttention-2 takes
    unfit_devices = ("cpu",)

    def __init__(self, like: Sequence[Tensor], blocks: int) -> None:
        self._pools = [t.new_zeros(blocks, self.block, t.shape[1], t.shape[3]) for t in like]

    @classmethod
    def works_for(cls, like: Sequence[Tensor]) -> bool:
        """Tried against plain attention, as it depends on the device, the dtype, the heads' size
        and PyTorch's version."""
        if like[0].shape != like[1].shape or like[0].device.type in cls.unfit_devices:
            return False
        # Several sequences of unequal lengths, as a kernel may be right for one alone.
        lengths, (_, heads, _, size) = [cls.block + 3, 5, 2 * cls.block - 1], like[0].shape
        seeded, cache = torch.Generator().manual_seed(0), cls(like[:2], blocks=2 * len(lengths))
        sequences = [
            torch.randn(1, 4 * heads, n, size, generator=seeded).to(like[0]) for n in lengths
        ]
        sizes = [2 * heads, heads, heads]
        try:
            for part in (slice(-1), slice(-1, None)):  # the prompts, and then one token of each
                bounds = (part.indices(length)[:2] for length in lengths)
                cache.plan([Span(*own, [2 * n + 1, 2 * n]) for n, own in enumerate(bounds)])
                states = torch.cat([own[:, :, part] for own in sequences], dim=2)
                query, key, value = states.split(sizes, dim=1)
                output = cache.attend(0, query, key, value, None)
        except (RuntimeError, TypeError):
            return False
        parts = (own.split(sizes, dim=1) for own in sequences)
        plain = [fused_attention(query, key, value, None)[:, :, -1] for query, key, value in parts]
        return torch.allclose(output, torch.stack(plain, dim=1), atol=0.02)

    def plan(self, spans: Sequence[Span]) -> None:
        """Prepare the forward pass over these spans' tokens, in this order."""
        block, length = self.block, max(len(span.blocks) for span in spans)
        self._longest = max(span.width for span in spans), length * block
        parts = [
            [slot for span in spans for slot in span.slots(block)],
            list(accumulate((span.width for span in spans), initial=0)),
            [number * length * block for number in range(len(spans) + 1)],
            [span.end for span in spans],
            [b for span in spans for b in span.blocks + [0] * (length - len(span.blocks))],
        ]
        numbers = [number for part in parts for number in part]
        placed = torch.tensor(numbers, dtype=torch.int32, device=self._pools[0].device)
        slots, self._queries, self._keys, self._used, table = placed.split(list(map(len, parts)))
        self._slots, self._table = slots.long(), table.view(len(spans), length)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        from torch.nn.attention import varlen  # which takes a second

        keys, values = self._pools[2 * layer : 2 * layer + 2]
        for pool, states in ((keys, key), (values, value)):
            pool.flatten(0, 1).index_copy_(0, self._slots, states[0].transpose(0, 1).to(pool.dtype))
        output = varlen.varlen_attn(
            query[0].transpose(0, 1).to(keys.dtype),
            keys,
            values,
            self._queries,
            self._keys,
            *self._longest,
            scale=scale,
            window_size=(-1, 0),  # causal, with the last query at the last key
            enable_gqa=True,
            seqused_k=self._used,
            block_table=self._table,
            num_splits=1,  # with more, every sequence is written over the first (pytorch#194167)
        )
        assert isinstance(output, Tensor)
        return output[None]
