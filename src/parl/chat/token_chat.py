"""The bridges between turns of text and token ids."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

from parl.episode import StopReason, Transcript, Turn
from parl.swarm.engine import ChatEngine, ContextFull, Sampling, TokenEngine
from parl.swarm.tools import Tool

if TYPE_CHECKING:
    from parl.chat.codec import ChatCodec


@dataclass(frozen=True)
class TokenChat:
    """A token engine as a chat engine. Each turn keeps the ids and log-probs it was drawn with."""

    engine: TokenEngine
    codec: ChatCodec

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        context_ids = self.codec.next_context(transcript, tools)
        prompt_ids = _kept_ids(transcript) + context_ids
        room = self.engine.context_length - len(prompt_ids)
        if room <= 0:
            raise ContextFull
        fits = self.codec.writes_own_calls or (sampling.schema and not self.codec.starts_thinking)
        grammar = sampling.grammar if fits else None
        completion = await self.engine.complete(
            prompt_ids,
            self.codec.stop_ids,
            replace(sampling, max_tokens=min(sampling.max_tokens, room), grammar=grammar),
        )
        end = self._end_of_stop(completion.token_ids, sampling.stop)
        ids = completion.token_ids[:end]
        turn = self.codec.decode_turn(ids, tools)
        if ids[-1] not in self.codec.stop_ids and not end:
            turn.cut_off = StopReason.CONTEXT_FULL if len(ids) == room else StopReason.TURN_TOO_LONG
        turn.context_ids, turn.sampled_ids = context_ids, ids
        turn.input_tokens = len(prompt_ids)
        turn.logprobs, turn.weights_version = completion.logprobs[:end], completion.weights_version
        turn.masks = list(completion.masks[:end])
        return turn

    def _end_of_stop(self, ids: Sequence[int], stops: Sequence[str]) -> int | None:
        """How many of the tokens it takes to write the first of the texts."""
        pieces = self.codec.token_texts(ids) if stops else []
        whole = "".join(pieces)
        ends = [whole.index(stop) + len(stop) for stop in stops if stop in whole]
        return bisect_left(list(accumulate(map(len, pieces))), min(ends)) + 1 if ends else None


@dataclass(frozen=True)
class EncodedChat:
    """Gives a scripted baseline's turns the ids that a model would have read and written."""

    engine: ChatEngine
    codec: ChatCodec

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        turn = await self.engine.next_turn(transcript, tools, sampling)
        turn.context_ids = self.codec.next_context(transcript, tools)
        ways = (self.codec.encode_turn(turn.text, call_by_call) for call_by_call in (True, False))
        turn.sampled_ids = min(ways, key=len)
        turn.input_tokens = len(_kept_ids(transcript)) + len(turn.context_ids)
        return turn


def _kept_ids(transcript: Transcript) -> list[int]:
    return [] if transcript.turns and transcript.turns[-1].kept_turns else transcript.token_ids


def encoded(
    transcript: Transcript, tools: Sequence[Tool], codec: ChatCodec, given: int = 0
) -> Transcript:
    """A script's or a teacher's finished conversation, as this model would have held it.

    A turn with a call that failed is read, but not learned from. So are the `given` first ones.
    """
    copy = replace(transcript, turns=transcript.turns[:given])
    for turn in transcript.turns[given:]:
        context_ids = codec.next_context(copy, tools)
        ids = codec.encode_turn(turn.text, reasoning=turn.reasoning)
        copy.turns.append(replace(turn, context_ids=context_ids, sampled_ids=ids, masks=[]))
        copy.turns[-1].trainable = not any(call.failed for call in turn.calls)
    return copy
