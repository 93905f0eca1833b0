"""From a request to what an engine reads, and from the engine's turn to what the client gets."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from parl.episode import Call, Opening, Transcript, Turn
from parl.swarm import call_format, native_format
from parl.swarm.engine import Sampling
from parl.swarm.tools import Tool
from parl.wire.guards import Refusal
from parl.wire.replies import Output
from parl.wire.requests import ChatMessage, TurnRequest
from parl.wire.tools import declared_tools

_INSTRUCTIONS = ("system", "developer")
_IN_JSON = "Give your answer as JSON that fits this schema: {}"


@dataclass(frozen=True)
class Chat:
    """A request, read. A call that it demands is asked for as JSON, which a grammar can enforce."""

    request: TurnRequest
    opening: Opening
    schema: dict[str, Any] | None
    demands_a_call: bool

    @classmethod
    def of(cls, request: TurnRequest) -> Self:
        functions: list[dict[str, Any]] = [
            {
                "name": own.name,
                "description": own.description or "",
                "parameters": own.parameters or {},
            }
            for own in (tool.function for tool in request.tools or ())
        ]
        opening, form, schema = _opening(request.messages), request.response_format, None
        if form and form.type != "text":
            schema = form.json_schema.value if form.json_schema else {"type": "object"}
        if demands_a_call := request.tool_choice not in (None, "none", "auto"):
            schema, functions = _any_call(functions, request.tool_choice), []
        demand = schema and _IN_JSON.format(json.dumps(schema, ensure_ascii=False))
        opening.system_prompt, opening.tools = _joined(opening.system_prompt, demand), functions
        return cls(request, opening, None if functions else schema, demands_a_call)

    @property
    def tools(self) -> tuple[Tool, ...]:
        return declared_tools(self.opening.tools)

    @property
    def _stops(self) -> tuple[str, ...]:
        given = self.request.stop
        return tuple(filter(None, [given] if isinstance(given, str) else given or ()))

    def transcript(self, name: str) -> Transcript:
        opening = self.opening
        return Transcript(name, opening.system_prompt, opening.prompt, list(opening.earlier))

    def sampling(self, max_tokens: int, temperature: float, seed: int) -> Sampling:
        grammar = self.schema and f"start: %json {json.dumps(self.schema | _COMPACT)}"
        most = min(max_tokens, self.request.max_tokens or max_tokens)
        return Sampling(most, temperature, seed, self.schema, grammar or None, self._stops)

    def output(self, turn: Turn) -> Output:
        """A call that cannot be read is left out. If none can, the client gets the text."""
        request, text = self.request, turn.text
        calls = _demanded(text) if self.demands_a_call else turn.calls if self.tools else []
        calls = [call for call in calls if not call.failed and request.tool_choice != "none"]
        if calls:
            text = "" if self.demands_a_call else call_format.words_before_calls(text)
        for stop in self._stops:
            text = text.partition(stop)[0]
        calls = calls[: 1 if request.parallel_tool_calls is False else None]
        named = [replace(call, id=f"call_{uuid.uuid4().hex[:24]}") for call in calls]
        is_whole = not turn.cut_off or text != turn.text
        return Output(text, is_whole, turn.input_tokens, turn.tokens, named)


# A small model would fill its turn with the white space that JSON allows.
_COMPACT = {"x-guidance": {"whitespace_pattern": " ?", "lenient": True}}


def _any_call(functions: list[dict[str, Any]], choice: Any) -> dict[str, Any]:
    chosen = [
        own for own in functions if choice == "required" or own["name"] == choice.function.name
    ]
    if not chosen:
        raise Refusal(400, "tool_choice demands a tool that is not in tools", "invalid_request")
    forms = [
        {
            "type": "object",
            "description": own["description"],
            "properties": {"name": {"const": own["name"]}, "arguments": own["parameters"]},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for own in chosen
    ]
    # References are to the root of the whole schema.
    shared = {k: v for own in chosen for k, v in own["parameters"].get("$defs", {}).items()}
    return (forms[0] if len(forms) == 1 else {"anyOf": forms}) | (
        {"$defs": shared} if shared else {}
    )


def _demanded(text: str) -> list[Call]:
    return native_format.read_native_calls(native_format.OPEN + text + native_format.CLOSE, ())


def _opening(messages: Sequence[ChatMessage]) -> Opening:
    """Neighbours of one role are joined, and results go to their calls, in whatever order."""
    opening, is_writing = Opening("", ""), False
    turns = opening.earlier
    for message in messages:
        if message.role == "assistant":
            if not is_writing:
                turns.append(Turn(""))
            turns[-1].text = _joined(turns[-1].text, message.text)
            for written in message.tool_calls or ():
                turns[-1].calls.append(call := Call(written.function.name, id=written.id))
                call_format.set_arguments(call, written.function.arguments or {})
        elif waiting := _waiting_call(turns, message):
            waiting.result = message.text
        elif turns:
            turns[-1].follow_up = _joined(turns[-1].follow_up, message.text)
        elif message.role in _INSTRUCTIONS and not opening.prompt:
            opening.system_prompt = _joined(opening.system_prompt, message.text)
        else:
            opening.prompt = _joined(opening.prompt, message.text)
        is_writing = message.role == "assistant"
    return opening


def _waiting_call(turns: Sequence[Turn], message: ChatMessage) -> Call | None:
    calls = turns[-1].calls if turns and message.role == "tool" else ()
    own = (call for call in calls if call.id == message.tool_call_id)
    return next((call for call in own if call.result is None), None)


def _joined(*texts: Any) -> str:
    return "\n\n".join(filter(None, texts))
