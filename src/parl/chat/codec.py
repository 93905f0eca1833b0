"""Conversations as token ids, built by appending only.

A chat template may rewrite earlier turns, and decoding and encoding again may change ids. So the
template is only asked what it puts before and between turns, and sampled ids are never encoded
again.
"""

import json
import re
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from parl.chat.template import MARKER, ChatTemplate, declare, marker
from parl.episode import Transcript, Turn
from parl.errors import ParlError
from parl.swarm import call_format, native_format
from parl.swarm.thinking import MARKS, THINK, Thinking, split_thinking, thinking_block
from parl.swarm.tools import Tool

if TYPE_CHECKING:
    from llguidance import LLTokenizer

    from parl.chat.guide import Guide


class ChatCodec:
    """Turns a transcript into the ids that its model reads next, and sampled ids into a turn."""

    def __init__(
        self,
        tokenizer: Any,
        thinking: Thinking = "auto",
        end_ids: int | Collection[int] | None = (),
    ) -> None:
        """`end_ids` is the `eos_token_id` of the model's generation config."""
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ParlError(f"{tokenizer.name_or_path} needs a tokenizer.json to be used here")
        self._made_from = tokenizer, thinking, end_ids
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._control_ids = {
            token.content: index
            for index, token in self._backend.get_added_tokens_decoder().items()
            if token.content.strip()
        }
        if "<|channel|>" in self._control_ids:
            raise ParlError(
                f"{tokenizer.name_or_path} writes in gpt-oss's channels, which parl does not read "
                "as tokens; it can be used at a chat endpoint, but not trained"
            )
        longest_first = sorted(self._control_ids, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

        self._template = ChatTemplate(tokenizer, thinking)
        self._after_turn = self._template.after_turn()
        closing = self._control.match(self._after_turn)
        if not closing:
            raise ParlError(
                f"the chat template of {tokenizer.name_or_path} does not end the assistant's "
                "turn with a special token, so the end of a turn cannot be told"
            )
        self._closing = closing[0]
        self.end_of_turn = self._control_ids[self._closing]
        # A config that names no end has its architecture's default, which may be any token here.
        ends = {*self._control_ids.values()} & {
            *([end_ids] if isinstance(end_ids, int) else end_ids or ())
        }
        self.stop_ids = frozenset({self.end_of_turn, tokenizer.eos_token_id, *ends} - {None})
        self.style = self._template.style
        if self.style and self._closing not in self._template.after_calls(1):
            self.style = None  # a turn with calls ends in some other way
        opened = next(filter(self._template.opening().rstrip().endswith, MARKS), None)
        own = (mark for mark, end in MARKS.items() if end in self._control_ids)
        self.starts_thinking, self._mark = bool(opened), opened or next(own, THINK)
        self._opening = lru_cache(maxsize=16)(self._render_opening)
        self._after_calls = lru_cache(maxsize=64)(self._template.after_calls)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChatCodec, self._made_from

    def with_thinking(self, thinking: Thinking) -> "ChatCodec":
        tokenizer, own, end_ids = self._made_from
        return self if thinking == own else ChatCodec(tokenizer, thinking, end_ids)

    def next_context(self, transcript: Transcript, tools: Sequence[Tool]) -> list[int]:
        """The ids to append to the transcript's own before its next turn is sampled, or the whole
        context if that has just been rewritten, or a client wrote its turns."""
        if transcript.turns and (last := transcript.turns[-1]).sampled_ids and not last.kept_turns:
            return self._after(last, last.sampled_ids)
        system = transcript.system_prompt
        system = system if self.style else call_format.with_tools(system, tools)
        opening, set_aside = self._opening(
            tuple(tools) if self.style else (), bool(system or tools)
        )
        ids = self._fill(opening, [system, transcript.prompt, *set_aside])
        for turn in transcript.in_context:
            own = turn.sampled_ids or self.encode_turn(call_format.write_turn(turn))
            ids += own + self._after(turn, own)
        return ids

    def count(self, text: str) -> int:
        """Unlike `encode`, `encode_batch` lets other threads run."""
        return len(self._backend.encode_batch([text], add_special_tokens=False)[0])

    def token_texts(self, ids: Sequence[int]) -> list[str]:
        """A character that takes several tokens belongs to the last."""
        stream = DecodeStream(skip_special_tokens=False)
        return [stream.step(self._backend, id) or "" for id in ids]

    @property
    def writes_own_calls(self) -> bool:
        """Whether a turn is in parl's call format from its first token."""
        return not (self.style or self.starts_thinking)

    def guide(self, grammar: str) -> "Guide":
        from parl.chat.guide import Guide

        return Guide(self._vocabulary, grammar)

    @cached_property
    def _vocabulary(self) -> "LLTokenizer":
        from llguidance import LLTokenizer

        # Forced text is encoded, and has to come out as the same bytes.
        exact = self._backend.to_str().replace('"normalizer":{"type":"NFC"}', '"normalizer":null')
        return LLTokenizer(exact, eos_token=self.end_of_turn)

    def _after(self, last: Turn, own_ids: Sequence[int]) -> list[int]:
        if self.style and last.calls:
            after = self._after_calls(len(last.calls), bool(last.follow_up))
            results = [native_format.as_result(call.result or "") for call in last.calls]
            ids = self._fill(after[after.index(self._closing) :], [*results, last.follow_up])
        else:
            ids = self._fill(self._after_turn, [call_format.write_reply_to(last)])
        # The ids start by closing the turn, which the model has usually done itself.
        return ids[1:] if self.end_of_turn in own_ids[-1:] else ids

    def encode_turn(self, text: str, call_by_call: bool = False, reasoning: str = "") -> list[int]:
        """The ids of a turn that was not sampled. Its calls are given in parl's own format.

        With `call_by_call`, a call costs the same tokens in company as alone. Otherwise a tokenizer
        that never saw two calls in a row would make a baseline that writes them look wasteful.
        """
        start = f"\n{MARKS[self._mark]}\n\n" if self.starts_thinking else ""
        if reasoning:
            block = thinking_block(marker(0), self.starts_thinking, self._mark)
            thought = self._fill(block, [reasoning])
            return thought + self._encode_body("", text, call_by_call)
        return self._encode_body(start, text, call_by_call)

    def _encode_body(self, start: str, text: str, call_by_call: bool) -> list[int]:
        if self.style and (calls := call_format.read_calls(text)):
            prose = call_format.before_calls(text).strip()
            parts = [marker(0)] if prose else []
            for number in range(1, len(calls) + 1):
                parts.append(f"{native_format.OPEN}\n{marker(number)}\n{native_format.CLOSE}")
            bodies = [native_format.write_native_call(call, self.style) for call in calls]
            return [*self._fill(start + "\n".join(parts), [prose, *bodies]), self.end_of_turn]
        pieces = call_format.split_after_calls(text) if call_by_call else [text]
        ids = [token for piece in pieces for token in self._fill(marker(0), [piece])]
        return [*self._fill(start, []), *ids, self.end_of_turn]

    def decode_turn(self, ids: Sequence[int], tools: Sequence[Tool]) -> Turn:
        """Calls are read after the thinking only: a model may think of a call and not make it."""
        written = ids[:-1] if ids and ids[-1] in self.stop_ids else ids
        whole = self._backend.decode(list(written), skip_special_tokens=False)
        reasoning, text = split_thinking(whole, self.starts_thinking, self._mark)
        if self.style:
            return Turn(text, native_format.read_native_calls(text, tools), reasoning=reasoning)
        return Turn(text, call_format.read_calls(text), reasoning=reasoning)

    def _render_opening(self, tools: tuple[Tool, ...], has_system: bool) -> tuple[str, list[str]]:
        texts = ["the system prompt", "the prompt"]
        return self._template.opening(declare(tools, self._control, texts), has_system), texts[2:]

    def _fill(self, template: str, texts: Sequence[str]) -> list[int]:
        """Encode the template around the texts. Only the template yields control tokens."""

        def filled(piece: str) -> str:
            return MARKER.sub(lambda found: texts[int(found[1])], piece)

        if not any(map(self._control.search, texts)):
            return _encode(self._backend, filled(template))
        ids: list[int] = []
        for piece in self._control.split(template):
            if piece in self._control_ids:
                ids.append(self._control_ids[piece])
            else:
                ids += _encode(self._text_only, filled(piece))
        return ids

    @cached_property
    def _text_only(self) -> Tokenizer:
        # `split_special_tokens` would miss control tokens not marked special, like <tool_call>.
        spec = json.loads(self._backend.to_str()) | {"added_tokens": []}
        return Tokenizer.from_str(json.dumps(spec))


def _encode(tokenizer: Tokenizer, text: str) -> list[int]:
    ids: list[int] = tokenizer.encode(text, add_special_tokens=False).ids
    return ids
