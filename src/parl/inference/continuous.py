"""Continuous batching: turns join and leave between tokens, and share cached prefixes."""

from itertools import accumulate

import torch
from torch import Tensor

from parl.inference.blocks import blocks_for
from parl.inference.decoding import CausalModel, RecordingPass, Request, draw_tokens
from parl.inference.flash_attention import FlashCache
from parl.inference.paged_attention import PagedCache
from parl.inference.scheduler import Scheduler, Work

# Up to this many tokens, a pass costs little more than one of a single token. Drafts fill it up.
_CHEAP_TOKENS = {"cpu": 16}
_CHEAP_TOKENS_ELSEWHERE = 64


class ContinuousDecoder:
    """One forward pass serves every running turn's next tokens and the newcomers' prompts."""

    def __init__(
        self, model: CausalModel, like: list[Tensor], max_sequences: int, memory: int, drafts: bool
    ) -> None:
        """`like` is one token's keys and values in each layer; `memory` is in bytes."""
        self._logits, self._device = model.sampling_pass(), like[0].device
        tokens = memory // sum(tensor.nbytes for tensor in like)
        # Flash attention's blocks are large, and in a small cache would keep turns waiting.
        is_roomy = tokens >= 2 * max_sequences * FlashCache.block
        cache = FlashCache if is_roomy and FlashCache.works_for(like) else PagedCache
        # Whatever the limit, one full context has to fit.
        capacity = blocks_for(max(tokens, model.context_length), cache.block)
        cheap = _CHEAP_TOKENS.get(like[0].device.type, _CHEAP_TOKENS_ELSEWHERE)
        self._scheduler = Scheduler(
            capacity, max_sequences, cheap if drafts else 0, model.tokenizer, cache.block
        )
        self._cache = cache(like, capacity)

    def step(self, waiting: list[Request]) -> list[Request]:
        if work := self._scheduler.schedule(waiting):
            self._compute(work)
        return self._scheduler.settle()

    def _compute(self, work: list[Work]) -> None:
        spans = [part.span for part in work]
        tokens = [token for part in work for token in part.ids]
        self._cache.plan(spans)
        if isinstance(self._logits, RecordingPass):
            if not any(part.request.sampling.temperature for part in work):
                self._logits.stop()  # nothing is learned from greedy turns, such as validation's
            self._logits.expect(spans, tokens)
        positions = [position for span in spans for position in range(span.start, span.end)]
        ends = accumulate(span.width for span in spans)
        ready = [(part, end) for part, end in zip(work, ends, strict=True) if part.is_ready]
        places = [at for part, end in ready for at in range(end - 1 - len(part.draft), end)]
        ids, position_ids, kept = torch.tensor(
            [*tokens, *positions, *(places or [0])], device=self._device
        ).tensor_split([len(positions), 2 * len(positions)])
        logits = self._logits(ids, position_ids, kept, self._cache.attend)
        if ready:
            draw_tokens([p.request for p, _ in ready], logits, [p.draft for p, _ in ready])
