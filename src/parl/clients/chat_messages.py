"""Transcripts as OpenAI's chat messages, and a chat completion as a turn."""

import json
import re
from collections.abc import Container, Sequence
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt

from parl.episode import Call, StopReason, Transcript, Turn
from parl.swarm import call_format
from parl.swarm.thinking import MARKS, split_thinking
from parl.swarm.tools import Tool

Message = dict[str, Any]

CHARACTERS_PER_TOKEN = 4
# No tokenizer packs more characters than these into a token, of prose and of tools' JSON.
DENSEST_PROSE, DENSEST_TOOLS = 6, 10
# Providers name their reasons as they like, and there are more ways to say that all went well.
_INTERRUPTED = re.compile("error|abort|cancel|insufficient|malformed|timeout|overload")
_FILTERED = re.compile("filter|safety|sensitive|refusal|recitation|prohibited|block|guardrail")
_CUT_OFF = {
    "length": StopReason.TURN_TOO_LONG,
    "max_tokens": StopReason.TURN_TOO_LONG,
    "model_length": StopReason.CONTEXT_FULL,
    "model_context_window_exceeded": StopReason.CONTEXT_FULL,
}
_NOT_ATTACHED = {"role", "content", "tool_calls", "refusal", "id", "type", "function", "index"}


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel, extra="allow"):
    id: str | None = None
    function: _Function


class _Message(BaseModel, extra="allow"):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: Any = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None


class Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    system_fingerprint: Any = None

    @property
    def finish_reason(self) -> str:
        return (self.choices[0].finish_reason or "").lower()

    @property
    def is_filtered(self) -> bool:
        message = self.choices[0].message
        parts = message.content if isinstance(message.content, list) else []
        is_refused = message.refusal or any(part.get("type") == "refusal" for part in parts)
        is_refused = is_refused or bool(_FILTERED.search(self.finish_reason))
        return bool(is_refused) and "malformed" not in self.finish_reason

    @property
    def is_interrupted(self) -> bool:
        choice = self.choices[0]
        is_empty = "message" not in choice.model_fields_set
        return bool(is_empty or choice.error or _INTERRUPTED.search(self.finish_reason))

    @property
    def input_tokens(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def output_tokens(self) -> int:
        """Gemini and Grok count thinking in the total alone, and charge for it as output."""
        usage, message = self.usage or _Usage(), self.choices[0].message
        rest = (usage.total_tokens or 0) - self.input_tokens if self.input_tokens else 0
        estimate = len(message.model_dump_json(exclude_none=True)) // CHARACTERS_PER_TOKEN
        return max(usage.completion_tokens or 0, rest) or estimate

    def turn(self, number: int, has_native_calls: bool) -> Turn:
        message = self.choices[0].message
        parts = message.content if isinstance(message.content, list) else []
        thoughts = [
            part for part in parts if part.get("type", "text") not in ("text", "output_text")
        ]
        content = message.content if isinstance(message.content, str) else ""
        content += "".join(_text_of(part) for part in parts if part not in thoughts)
        opened = next((mark for mark, end in MARKS.items() if end in content), "")
        thinking, text = split_thinking(content, bool(opened), opened)
        calls: dict[str, Call] = {}
        attached = [_attached(message) | ({"content": parts} if thoughts else {})]
        for index, written in enumerate(message.tool_calls or ()):
            # Results are paired by id, and some servers give none, or the same one to every call.
            is_new = written.id and written.id not in calls
            id = written.id if is_new and written.id else f"c{number:04d}{index:04d}"
            calls[id] = Call(written.function.name, id=id)
            call_format.set_arguments(calls[id], written.function.arguments or {})
            attached.append(_attached(written))
        reasoning = message.reasoning_content or message.reasoning or thinking
        return Turn(
            text,
            list(calls.values()) if has_native_calls else call_format.read_calls(text),
            reasoning=reasoning or "".join(map(_text_of, thoughts)),
            cut_off=_CUT_OFF.get(self.finish_reason),
            input_tokens=self.input_tokens,
            reported_tokens=self.output_tokens,
            attached=attached,
        )


def native_messages(transcript: Transcript, refused: Container[str]) -> list[Message]:
    """What a provider attached to a turn goes back to it, but for the fields that it `refused`."""
    messages = _opening(transcript.system_prompt, transcript.prompt)
    for turn in transcript.in_context:
        own, *by_call = (
            {name: value for name, value in fields.items() if name not in refused}
            for fields in turn.attached or [{}] * (1 + len(turn.calls))
        )
        calls = [_native(call) | more for call, more in zip(turn.calls, by_call, strict=True)]
        own |= {"tool_calls": calls} if calls else {}
        messages.append({"role": "assistant", "content": turn.text} | own)
        messages += (
            {"role": "tool", "tool_call_id": c.id, "content": c.result} for c in turn.calls
        )
        messages += [{"role": "user", "content": turn.follow_up}] * bool(turn.follow_up)
    return messages


def text_messages(transcript: Transcript, tools: Sequence[Tool]) -> list[Message]:
    """With tools, calls and results in parl's own format, for a server that has none."""
    messages = _opening(call_format.with_tools(transcript.system_prompt, tools), transcript.prompt)
    for turn in transcript.in_context:
        is_as_written = call_format.before_calls(turn.text) != turn.text
        text = turn.text if is_as_written else call_format.write_turn(turn)
        messages.append({"role": "assistant", "content": text})
        messages.append({"role": "user", "content": call_format.write_reply_to(turn)})
    return messages


def _opening(system_prompt: str, prompt: str) -> list[Message]:
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    return [*system, {"role": "user", "content": prompt}]


def _native(call: Call) -> Message:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _attached(part: BaseModel) -> Message:
    """An empty `reasoning_content` must come back too."""
    fields = part.model_dump(exclude=_NOT_ATTACHED)
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _text_of(part: Any) -> str:
    """Mistral nests its thinking's parts in a part."""
    if isinstance(part, list):
        return "".join(map(_text_of, part))
    if isinstance(part, dict):
        return _text_of(part.get("text") or part.get("thinking") or part.get("reasoning"))
    return part if isinstance(part, str) else ""
