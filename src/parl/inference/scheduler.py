"""Which tokens of which turns the next forward pass computes, within the cache's room."""

from dataclasses import dataclass
from typing import Any

from parl.inference.attention_plan import Span
from parl.inference.blocks import BLOCK, BlockManager, block_keys, blocks_for
from parl.inference.decoding import Request
from parl.inference.drafting import PromptLookup, WordLookup

# Prompt tokens in one forward pass. A longer prompt takes several.
_PREFILL_TOKENS = 1024
# Shorter drafts gain less than is lost when turns that shared their passes fall out of step.
_LEAST_DRAFT = 3


@dataclass(frozen=True)
class Work:
    """One turn's part of a pass. Its `ids` end with the `draft`."""

    request: Request
    span: Span
    ids: list[int]
    draft: list[int]
    is_ready: bool  # for a token to be drawn, since all before it will have been computed


@dataclass
class _Running:
    request: Request
    ids: list[int]
    keys: list[bytes]  # of the blocks that it came with
    blocks: list[int]
    computed: int
    lookup: PromptLookup


class Scheduler:
    """A turn holds blocks only for the tokens that it has, and a shared block counts once.

    When the cache is full, the newest turn waits again. It keeps its tokens and random numbers.
    """

    def __init__(
        self,
        capacity: int,
        max_sequences: int,
        cheap_tokens: int,
        tokenizer: Any = None,
        block: int = BLOCK,
    ) -> None:
        """`capacity` is in blocks. Drafts fill a pass up to `cheap_tokens`."""
        self.blocks = BlockManager(capacity)
        self._max_sequences = max_sequences
        self._cheap_tokens = cheap_tokens
        self._tokenizer = tokenizer
        self._block = block
        self._running: list[_Running] = []

    def schedule(self, waiting: list[Request]) -> list[Work]:
        """Takes turns from the front of `waiting`, or puts some back there."""
        while sum(map(self._blocks_lacking, self._running)) > self.blocks.available:
            waiting.insert(0, self._release(self._running.pop()))
        for turn in self._running:
            self._allocate(turn, len(turn.ids))
        # At most the newest is still reading its prompt, so those who share it find it whole.
        ends = [self._claim(turn, _PREFILL_TOKENS) for turn in self._running]
        widths = (end - turn.computed for turn, end in zip(self._running, ends, strict=True))
        room = _PREFILL_TOKENS - sum(width for width in widths if width > 1)
        while waiting and room > 0 and (newcomer := self._admit(waiting[0])):
            del waiting[0]
            ends.append(self._claim(newcomer, room))
            room -= ends[-1] - newcomer.computed
        turns = list(zip(self._running, ends, strict=True))
        spare = self._cheap_tokens - sum(end - turn.computed for turn, end in turns)
        each = spare // max(len(turns), 1)
        return [self._work(turn, end, each if each >= _LEAST_DRAFT else 0) for turn, end in turns]

    def settle(self) -> list[Request]:
        """After a pass: take in the tokens that were drawn, and let go of the turns that ended."""
        for turn in self._running:
            request = turn.request
            if drawn := request.token_ids[len(turn.ids) - len(request.prompt_ids) :]:
                turn.ids += drawn
                # The keys of a rejected draft lie beyond this, and will be written over.
                turn.computed = len(turn.ids) - 1
                turn.ids += request.take_forced()
        done = [turn for turn in self._running if turn.request.done]
        self._running = [turn for turn in self._running if not turn.request.done]
        return list(map(self._release, done))

    def _admit(self, request: Request) -> _Running | None:
        if len(self._running) >= self._max_sequences:
            return None
        request.take_forced()
        ids = request.prompt_ids + request.token_ids
        # The last token is always computed, for its logits.
        keys = block_keys(ids[:-1], self._block)
        shared = self.blocks.share(keys)
        by_words = (
            None if self._tokenizer is None else WordLookup(self._tokenizer, request.prompt_ids)
        )
        turn = _Running(
            request, ids, keys, shared, len(shared) * self._block, PromptLookup(by_words)
        )
        # A block to spare for each, or the newcomer would soon have to give way.
        wanted = self._blocks_lacking(turn) + len(self._running)
        if self._running and wanted > self.blocks.available:
            self.blocks.free(shared)
            return None
        self._allocate(turn, len(ids))
        self._running.append(turn)
        return turn

    def _claim(self, turn: _Running, most: int) -> int:
        """Where the turn's next span ends. Its blocks can be shared from this pass on."""
        end = min(len(turn.ids), turn.computed + most)
        new = slice(turn.computed // self._block, end // self._block)
        self.blocks.publish(turn.keys[new], turn.blocks[new])
        return end

    def _work(self, turn: _Running, end: int, most_drafted: int) -> Work:
        request, start, is_ready = turn.request, turn.computed, end == len(turn.ids)
        room = (len(turn.blocks) + self.blocks.available) * self._block
        most = min(most_drafted, request.max_length - end - 1, room - end)
        draft = turn.lookup.draft(turn.ids, most) if is_ready and most > 0 else []
        if draft and request.guide:
            draft = request.guide.admitted(draft)
        self._allocate(turn, end + len(draft))
        turn.computed = end
        span = Span(
            start, end + len(draft), turn.blocks[: blocks_for(end + len(draft), self._block)]
        )
        return Work(request, span, turn.ids[start:end] + draft, draft, is_ready)

    def _blocks_lacking(self, turn: _Running) -> int:
        return max(blocks_for(len(turn.ids), self._block) - len(turn.blocks), 0)

    def _allocate(self, turn: _Running, tokens: int) -> None:
        lacking = blocks_for(tokens, self._block) - len(turn.blocks)
        turn.blocks += (self.blocks.allocate() for _ in range(lacking))

    def _release(self, turn: _Running) -> Request:
        self.blocks.publish(block_keys(turn.ids[: turn.computed], self._block), turn.blocks)
        self.blocks.free(turn.blocks)
        return turn.request
