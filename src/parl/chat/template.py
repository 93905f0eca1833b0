"""What a model's chat template puts around messages, learned by rendering it around markers."""

import json
import re
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from parl.errors import ParlError
from parl.swarm.native_format import OPEN, Style, read_native_calls
from parl.swarm.thinking import Thinking
from parl.swarm.tools import Tool

Message = dict[str, Any]

MARKER = re.compile("\ue000(\\d+)\ue000")


def marker(number: int) -> str:
    """Stands for the text with this number, which the template never sees."""
    return f"\ue000{number}\ue000"


# For base models, which come without a template.
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '' }}{{ '\n\n' }}{% endfor %}"
    "{{ 'Assistant:\n' if add_generation_prompt else '' }}"
)
_TURN = "\ue001"
_RENDERING_ERRORS = (TemplateError, TypeError, ValueError)


def probe(text: str) -> None:
    """Shows how a template writes a call."""


_PROBE = [Tool(probe).declaration]


class ChatTemplate:
    def __init__(self, tokenizer: Any, thinking: Thinking) -> None:
        self._tokenizer = tokenizer
        self._options = {} if thinking == "auto" else {"enable_thinking": thinking == "on"}
        self._first = [_message("system", marker(0)), _message("user", marker(1))]
        if marker(0) not in self._try(self._first):
            self._first = [_message("user", f"{marker(0)}\n\n{marker(1)}")]
        self.style = self._find_style()

    def opening(self, declarations: Sequence[dict[str, Any]] = (), has_system: bool = True) -> str:
        """Up to the first turn. Markers 0 and 1 are the system prompt and the prompt."""
        first = self._first if has_system else [_message("user", marker(1))]
        return self._render(first, declarations)

    def after_turn(self) -> str:
        """From the end of a turn's text to the next turn, around a user's message, marker 0."""
        later = [_message("assistant", _TURN), _message("user", marker(0))]
        return self._render([*self._first, *later]).partition(_TURN)[2].lstrip()

    def after_calls(self, count: int, has_follow_up: bool = False) -> str:
        """From inside a turn's last call to the next turn, around a marker for each result, and one
        more for a user's message after them."""
        later = [_message("user", marker(count))] * has_follow_up
        return self._render(self._exchange(count) + later, _PROBE).rpartition(_TURN)[2]

    def _find_style(self) -> Style | None:
        """The model's own way to write calls, if it has one that we read."""
        whole = self._try(self._exchange(1), _PROBE)
        turn = whole.partition(marker(1))[2]
        calls = [(call.name, call.arguments) for call in read_native_calls(turn, ())]
        is_declared = str(probe.__doc__) in whole
        if not (is_declared and calls == [("probe", {"text": _TURN})] and marker(0) in turn):
            return None
        return "json" if turn.partition(OPEN)[2].lstrip().startswith("{") else "xml"

    def _exchange(self, count: int) -> list[Message]:
        function = {"name": "probe", "arguments": {"text": _TURN}}
        ids = [f"{number:09d}" for number in range(count)]
        calls = [{"id": id, "type": "function", "function": function} for id in ids]
        results = [
            _message("tool", marker(number), tool_call_id=id, name="probe")
            for number, id in enumerate(ids)
        ]
        return [*self._first, _message("assistant", "", tool_calls=calls), *results]

    def _try(self, messages: list[Message], declarations: Sequence[dict[str, Any]] = ()) -> str:
        try:
            return self._render(messages, declarations)
        except ParlError:
            return ""

    def _render(self, messages: list[Message], declarations: Sequence[dict[str, Any]] = ()) -> str:
        try:
            rendered: str = self._tokenizer.apply_chat_template(
                messages,
                tools=list(declarations) or None,
                chat_template=None if self._tokenizer.chat_template else _PLAIN_TEMPLATE,
                add_generation_prompt=True,
                tokenize=False,
                **self._options,
            )
        except _RENDERING_ERRORS as error:
            name = self._tokenizer.name_or_path
            raise ParlError(f"the chat template of {name} fails: {error}") from None
        return rendered


def declare(tools: Sequence[Tool], control: re.Pattern[str], texts: list[str]) -> list[Any]:
    """The tools' declarations, with each control token in them moved to `texts`."""

    def set_aside(match: re.Match[str]) -> str:
        texts.append(match[0])
        return marker(len(texts) - 1)

    written = json.dumps([tool.declaration for tool in tools], ensure_ascii=False)
    declarations: list[Any] = json.loads(control.sub(set_aside, MARKER.sub("", written)))
    return declarations


def _message(role: str, content: str, **more: Any) -> Message:
    return {"role": role, "content": content, **more}
