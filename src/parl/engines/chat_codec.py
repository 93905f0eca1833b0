"""Conversations as token ids, built by appending only.

A chat template may rewrite earlier turns, and decoding and encoding again may change ids. So the
template is rendered once around markers, to learn what it puts before and between turns, and
sampled ids are never encoded again.
"""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from parl.episode import Transcript
from parl.errors import ParlError
from parl.swarm.call_format import with_tools, write_results
from parl.swarm.tools import Tool

_SYSTEM, _PROMPT, _REPLY, _RESULTS = (f"\ue000{n}\ue000" for n in range(4))
_MARKER = re.compile("(\ue000\\d\ue000)")

# For base models, which come without a template.
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '' }}{{ '\n\n' }}{% endfor %}"
    "{{ 'Assistant:\n' if add_generation_prompt else '' }}"
)


class ChatCodec:
    """Turns a transcript into the ids that its model reads next, and sampled ids into text."""

    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ParlError(f"{tokenizer.name_or_path} needs a tokenizer.json to be used here")
        self._tokenizer = tokenizer
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._control_ids = {
            token.content: index
            for index, token in self._backend.get_added_tokens_decoder().items()
            if token.content.strip()
        }
        longest_first = sorted(self._control_ids, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

        self._opening, between = self._read_template()
        closing = self._control.match(between.lstrip())
        if not closing:
            raise ParlError(
                f"the chat template of {tokenizer.name_or_path} does not end the assistant's "
                "turn with a special token, so the end of a turn cannot be told"
            )
        self._between = between.lstrip()
        self.end_of_turn = self._control_ids[closing[0]]
        self.stop_ids = frozenset({self.end_of_turn, tokenizer.eos_token_id} - {None})

    def next_context(self, transcript: Transcript, tools: Sequence[Tool]) -> list[int]:
        """The ids to append to the transcript's own before its next turn is sampled."""
        if not transcript.turns:
            system = with_tools(transcript.system_prompt, tools)
            return self._fill(self._opening, {_SYSTEM: system, _PROMPT: transcript.prompt})
        last = transcript.turns[-1]
        ids = self._fill(self._between, {_RESULTS: write_results(last.calls)})
        # The ids start by closing the turn, which the model has usually done itself.
        return ids[1:] if last.sampled_ids[-1:] == [self.end_of_turn] else ids

    def encode_turn(self, *pieces: str) -> list[int]:
        """The ids of a turn that was not sampled, such as a demonstration's."""
        ids = [token for piece in pieces for token in self._fill(_REPLY, {_REPLY: piece})]
        return [*ids, self.end_of_turn]

    def decode_turn(self, ids: Sequence[int]) -> str:
        written = ids[:-1] if ids and ids[-1] in self.stop_ids else ids
        return str(self._backend.decode(list(written), skip_special_tokens=False))

    def _read_template(self) -> tuple[str, str]:
        """What the template puts before the first turn, and between two turns."""
        first = [("system", _SYSTEM), ("user", _PROMPT)]
        try:
            has_system_role = _SYSTEM in self._render(first)
        except TemplateError:
            has_system_role = False
        if not has_system_role:
            first = [("user", f"{_SYSTEM}\n\n{_PROMPT}")]
        try:
            opening = self._render(first)
            whole = self._render([*first, ("assistant", _REPLY), ("user", _RESULTS)])
        except TemplateError as error:
            name = self._tokenizer.name_or_path
            raise ParlError(f"the chat template of {name} fails on a plain chat: {error}") from None
        return opening, whole.partition(_REPLY)[2]

    def _render(self, messages: list[tuple[str, str]]) -> str:
        rendered: str = self._tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in messages],
            chat_template=None if self._tokenizer.chat_template else _PLAIN_TEMPLATE,
            add_generation_prompt=True,
            tokenize=False,
        )
        return rendered

    def _fill(self, template: str, contents: dict[str, str]) -> list[int]:
        """Encode the template around the contents. Only the template yields control tokens."""

        def filled(text: str) -> str:
            return _MARKER.sub(lambda marker: contents[marker[0]], text)

        if not any(map(self._control.search, contents.values())):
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
