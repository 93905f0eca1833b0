"""Continuous batching: turns join and leave between tokens, and share cached prefixes."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from parl.engines.local.architecture import own_attention
from parl.engines.local.attention_plan import Span
from parl.engines.local.blocks import BLOCK, BlockManager, block_keys, blocks_for
from parl.engines.local.decoding import CausalModel, Request, draw_tokens
from parl.engines.local.paged_attention import PagedCache

# Prompt tokens in one forward pass. A longer prompt takes several.
_PREFILL_TOKENS = 1024


@dataclass
class _Running:
    request: Request
    prompt_keys: list[bytes]
    blocks: list[int]
    computed: int

    @property
    def ids(self) -> list[int]:
        return self.request.prompt_ids + self.request.token_ids


class ContinuousDecoder:
    """One forward pass serves every running turn's next token and the newcomers' prompts."""

    def __init__(
        self, model: CausalModel, like: list[Tensor], max_sequences: int, memory: int
    ) -> None:
        """`like` is one token's keys and values in each layer; `memory` is in bytes."""
        self._model = model
        self._max_sequences = max_sequences
        tokens = memory // sum(tensor.nbytes for tensor in like)
        # Whatever the limit, one full context has to fit.
        self._blocks = BlockManager(blocks_for(max(tokens, model.context_length)))
        self._cache = PagedCache(like, self._blocks.capacity)
        self._running: list[_Running] = []

    def step(self, waiting: list[Request]) -> list[Request]:
        if work := self._schedule(waiting):
            self._compute(work)
        done = [turn for turn in self._running if turn.request.done]
        self._running = [turn for turn in self._running if not turn.request.done]
        for turn in done:
            self._blocks.publish(block_keys(turn.ids[: turn.computed]), turn.blocks)
            self._blocks.free(turn.blocks)
        return [turn.request for turn in done]

    def _schedule(self, waiting: list[Request]) -> list[tuple[_Running, Span]]:
        work = [(turn, self._extend(turn, _PREFILL_TOKENS)) for turn in self._running]
        room = _PREFILL_TOKENS - sum(span.width - 1 for _, span in work)
        # Blocks are promised up front, so that no running turn ever has to give way.
        promised = sum(blocks_for(turn.request.max_length) for turn in self._running)
        while waiting and room > 0 and len(self._running) < self._max_sequences:
            promised += blocks_for(waiting[0].max_length)
            if self._running and promised > self._blocks.capacity:
                break
            request = waiting.pop(0)
            # The last token is always computed, since its logits are needed.
            keys = block_keys(request.prompt_ids[:-1])
            shared = self._blocks.share(keys)
            turn = _Running(request, keys, shared, computed=len(shared) * BLOCK)
            self._running.append(turn)
            work.append((turn, self._extend(turn, room)))
            room -= work[-1][1].width
        return work

    def _extend(self, turn: _Running, most: int) -> Span:
        """Claim the turn's next tokens. Its prompt's blocks can be shared from this pass on."""
        request, start = turn.request, turn.computed
        end = turn.computed = min(len(request.prompt_ids) + len(request.token_ids), start + most)
        turn.blocks += (self._blocks.allocate() for _ in range(blocks_for(end) - len(turn.blocks)))
        new = slice(start // BLOCK, end // BLOCK)
        self._blocks.publish(turn.prompt_keys[new], turn.blocks[new])
        return Span(start, end, turn.blocks)

    def _compute(self, work: list[tuple[_Running, Span]]) -> None:
        spans = [span for _, span in work]
        self._cache.clear_up_to(self._blocks.ever_used)
        self._cache.plan(spans)
        ids = [
            token
            for turn, span in work
            for token in turn.request.token_ids[-1:] or turn.ids[span.start : span.end]
        ]
        positions = [position for span in spans for position in range(span.start, span.end)]
        last_places = [end - 1 for end in accumulate(span.width for span in spans)]
        network = self._model.network
        device = network.device
        with self._model.autocast(), own_attention(network):
            logits = network(
                input_ids=torch.tensor([ids], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(last_places, device=device),
                use_cache=False,
                attend=self._cache.attend,
            ).logits[0]
        ready = [n for n, (t, span) in enumerate(work) if span.end >= len(t.request.prompt_ids)]
        if ready:
            draw_tokens(
                [work[n][0].request for n in ready],
                logits if len(ready) == len(work) else logits[ready],
            )
