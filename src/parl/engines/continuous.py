"""Continuous batching: sequences join and leave between tokens, and share cached prefixes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from parl.engines.decoding import CausalModel, Request, draw_tokens
from parl.engines.kv_cache import BLOCK, PrefixCache, RowCache, block_keys

_PREFILL_TOKENS = 2048
# Newcomers wait for a few tokens, so that they can share one prefill.
_ADMIT_EVERY = 4


def _probe_keys_and_values(model: CausalModel) -> list[Tensor]:
    """One token's keys and values in each layer, from which the caches take their shapes."""
    network = model.network
    cache: Any = DynamicCache(config=network.config)
    with model.autocast():
        token = torch.zeros(1, 1, dtype=torch.long, device=network.device)
        network(input_ids=token, cache=cache, use_cache=True)
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


@dataclass
class _Newcomer:
    request: Request
    keys: list[bytes]
    cached_blocks: int

    @property
    def uncached(self) -> int:
        return len(self.request.prompt_ids) - self.cached_blocks * BLOCK


class ContinuousDecoder:
    """Half of `memory` holds the running sequences, and half the prefixes."""

    def __init__(self, model: CausalModel, max_sequences: int, memory: int) -> None:
        like = _probe_keys_and_values(model)
        self._model = model
        self._max_sequences = max_sequences
        self._max_tokens = memory // 2 // sum(tensor.nbytes for tensor in like)
        self._rows = RowCache(like, self._max_tokens)
        self._prefixes = PrefixCache(self._rows, self._max_tokens)
        self._running: list[Request] = []  # in the order of their rows
        self._steps = 0

    def step(self, waiting: list[Request]) -> list[Request]:
        if self._running:
            last_tokens = [request.token_ids[-1:] for request in self._running]
            ends = [_length(request) for request in self._running]
            draw_tokens(self._running, self._forward(0, last_tokens, ends))
        self._steps += 1
        if self._steps % _ADMIT_EVERY == 0 or not self._running:
            self._admit(waiting)
        return self._retire()

    def _admit(self, waiting: list[Request]) -> None:
        longest = max((request.max_length for request in self._running), default=0)
        count = 0
        for request in waiting[: self._max_sequences - len(self._running)]:
            longest = max(longest, request.max_length)
            rows = len(self._running) + count + 1
            if rows > 1 and rows * longest > self._max_tokens:
                break
            count += 1
        # The last token is always computed, since its logits are needed.
        newcomers = [_Newcomer(r, block_keys(r.prompt_ids[:-1]), 0) for r in waiting[:count]]
        del waiting[:count]
        while newcomers:
            batch, newcomers = self._next_prefill(newcomers)
            self._prefill(batch)

    def _next_prefill(self, newcomers: list[_Newcomer]) -> tuple[list[_Newcomer], list[_Newcomer]]:
        """A batch with about as much to compute each, and the rest.

        Of those that lack the same block only one is taken; the others then find it cached.
        """
        for newcomer in newcomers:
            newcomer.cached_blocks = self._prefixes.match(newcomer.keys)
        first, *others = sorted(newcomers, key=lambda newcomer: -newcomer.uncached)
        batch, rest = [first], []
        coming = set(first.keys[first.cached_blocks :])
        for newcomer in others:
            missing = newcomer.keys[newcomer.cached_blocks :]
            if (
                coming.isdisjoint(missing[:1])
                and first.uncached <= min(2 * newcomer.uncached + BLOCK, _length(newcomer.request))
                and (len(batch) + 1) * first.uncached <= _PREFILL_TOKENS
            ):
                batch.append(newcomer)
                coming.update(missing)
            else:
                rest.append(newcomer)
        return batch, rest

    def _prefill(self, batch: list[_Newcomer]) -> None:
        """Rows compute as many tokens as the first, repeating cached ones instead of padding."""
        first_row = len(self._running)
        requests = [newcomer.request for newcomer in batch]
        self._running += requests
        self._reserve()
        self._prefixes.load(first_row, [each.keys[: each.cached_blocks] for each in batch])
        for left in range(batch[0].uncached, 0, -_PREFILL_TOKENS):
            width = min(left, _PREFILL_TOKENS)
            tokens = [request.prompt_ids[-left:][:width] for request in requests]
            ends = [len(request.prompt_ids) - left + width for request in requests]
            logits = self._forward(first_row, tokens, ends)
        self._prefixes.store({row: each.keys for row, each in enumerate(batch, first_row)})
        draw_tokens(requests, logits)

    def _forward(self, first_row: int, tokens: list[list[int]], ends: list[int]) -> Tensor:
        """Run consecutive rows on the tokens that end at `ends`; returns their last logits."""
        network = self._model.network
        device, dtype = network.device, network.dtype
        offsets = torch.arange(-len(tokens[0]), 0, device=device)
        positions = torch.tensor(ends, device=device)[:, None] + offsets
        hidden = torch.arange(max(ends), device=device) > positions[:, None, :, None]
        self._rows.aim(first_row, positions, max(ends))
        with self._model.autocast():
            output = network(
                input_ids=torch.tensor(tokens, device=device),
                position_ids=positions,
                # Additive: eager attention would add a boolean mask as zeros and ones.
                attention_mask=hidden.to(dtype).masked_fill_(hidden, -torch.inf),
                cache=self._rows,
                use_cache=True,
                logits_to_keep=1,
            )
        logits: Tensor = output.logits[:, -1]
        return logits

    def _retire(self) -> list[Request]:
        """Keep finished rows' blocks for their next turn, and close the gaps they leave."""
        running = self._running
        done = {row: request for row, request in enumerate(running) if request.done}
        self._prefixes.store(
            {row: block_keys(r.prompt_ids + r.token_ids[:-1]) for row, r in done.items()}
        )
        for row in reversed(done):
            last = running.pop()
            if row < len(running):
                self._rows.move(len(running), row, _length(last) - 1)
                running[row] = last
        self._reserve()
        return list(done.values())

    def _reserve(self) -> None:
        self._rows.reserve(len(self._running), max(map(_length, self._running), default=0))


def _length(request: Request) -> int:
    return len(request.prompt_ids) + len(request.token_ids)
