"""The bridges between turns of text and token ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from parl.engines.chat_codec import ChatCodec
from parl.episode import StopReason, Transcript, Turn
from parl.swarm.call_format import read_calls, split_after_calls
from parl.swarm.engine import ChatEngine, ContextFull, Sampling, TokenEngine
from parl.swarm.tools import Tool


@dataclass(frozen=True)
class TokenChat:
    """A token engine as a chat engine. Each turn keeps the ids and log-probs it was drawn with."""

    engine: TokenEngine
    codec: ChatCodec

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        context_ids = self.codec.next_context(transcript, tools)
        prompt_ids = transcript.token_ids + context_ids
        room = self.engine.context_length - len(prompt_ids)
        if room <= 0:
            raise ContextFull
        completion = await self.engine.complete(
            prompt_ids,
            self.codec.stop_ids,
            replace(sampling, max_tokens=min(sampling.max_tokens, room)),
        )
        text = self.codec.decode_turn(completion.token_ids)
        cut_off = None
        if completion.token_ids[-1] not in self.codec.stop_ids:
            filled = len(completion.token_ids) == room
            cut_off = StopReason.CONTEXT_FULL if filled else StopReason.TURN_TOO_LONG
        return Turn(
            text,
            read_calls(text),
            cut_off=cut_off,
            context_ids=context_ids,
            sampled_ids=completion.token_ids,
            logprobs=completion.logprobs,
            weights_version=completion.weights_version,
        )


@dataclass(frozen=True)
class EncodedChat:
    """Gives a text-only engine's turns the ids that a model would have read and written.

    With `call_by_call`, a call costs the same tokens in company as alone. Otherwise a tokenizer
    that never saw two calls in a row would make a baseline that writes them look wasteful.
    """

    engine: ChatEngine
    codec: ChatCodec
    call_by_call: bool = False

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        turn = await self.engine.next_turn(transcript, tools, sampling)
        turn.context_ids = self.codec.next_context(transcript, tools)
        pieces = split_after_calls(turn.text) if self.call_by_call else [turn.text]
        turn.sampled_ids = self.codec.encode_turn(*pieces)
        return turn
