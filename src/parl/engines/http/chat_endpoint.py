"""A chat engine on an OpenAI-compatible server, with its native tool calls."""

import json
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from parl.engines.function import FunctionClient
from parl.engines.http.client import HttpClient, Refused
from parl.episode import Call, StopReason, Transcript, Turn
from parl.swarm.call_format import set_arguments
from parl.swarm.engine import ContextFull, Outage, Sampling
from parl.swarm.thinking import THINK_END, Thinking, split_thinking
from parl.swarm.tools import Tool

Message = dict[str, Any]

_UNSUPPORTED = re.compile("unsupported|not (support|permit)|unknown|unexpected", re.IGNORECASE)
_CHARACTERS_PER_TOKEN = 4
_MODEST_TOKENS = 1024


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class Meter(Protocol):
    async def check(self) -> None:
        """Raises if no more may be spent."""

    async def charge(self, input_tokens: int, output_tokens: int) -> float: ...


class ChatEndpoint:
    def __init__(
        self,
        server: HttpClient | FunctionClient,
        model: str,
        thinking: Thinking = "auto",
        meter: Meter | None = None,
    ) -> None:
        self._server, self._meter = server, meter
        self._fixed: dict[str, Any] = {"model": model}
        if thinking != "auto":
            self._fixed["chat_template_kwargs"] = {"enable_thinking": thinking == "on"}
        self._unsupported: set[str] = set()

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        body = self._fixed | {"messages": _messages(transcript)}
        if tools:
            body["tools"] = [tool.declaration for tool in tools]
        asked = sent = time.monotonic()

        async def at_its_turn() -> None:
            nonlocal sent
            if self._meter:
                await self._meter.check()
            sent = time.monotonic()

        answer = await self._post(body, sampling, at_its_turn)
        try:
            turn = _read_turn(_Reply.model_validate(answer), len(transcript.turns))
        except ValidationError:
            quoted = self._server.quote(answer)
            raise Outage(f"{self._server.url} sent no chat completion: {quoted}") from None
        turn.queued = sent - asked
        turn.input_tokens = turn.input_tokens or len(json.dumps(body)) // _CHARACTERS_PER_TOKEN
        if self._meter:
            turn.cost = await self._meter.charge(turn.input_tokens, turn.tokens)
        return turn

    async def _post(
        self, body: dict[str, Any], sampling: Sampling, at_its_turn: Callable[[], Awaitable[None]]
    ) -> Any:
        """Some models refuse a field. It is then left out, or renamed, from there on."""
        fields = {
            "max_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "seed": sampling.seed % 2**31,
            # llama-server allows one call a turn unless told otherwise.
            **({"parallel_tool_calls": True} if "tools" in body else {}),
        }
        while True:
            sent = {name: value for name, value in fields.items() if name not in self._unsupported}
            if "max_tokens" not in sent:
                sent["max_completion_tokens"] = sampling.max_tokens
            try:
                return await self._server.post("/chat/completions", body | sent, True, at_its_turn)
            except Refused as refusal:
                if refusal.is_about_length and sampling.max_tokens > _MODEST_TOKENS:
                    # Some servers count all that a turn may write against their window.
                    modest = replace(sampling, max_tokens=_MODEST_TOKENS)
                    return await self._post(body, modest, at_its_turn)
                if refusal.is_about_length:
                    raise ContextFull from None
                named = {name for name in fields.keys() & sent if _refuses(refusal.detail, name)}
                if not named:
                    raise
                self._unsupported |= named


def _refuses(detail: str, field: str) -> bool:
    return bool(re.search(rf"\b{field}\b", detail) and _UNSUPPORTED.search(detail))


def _messages(transcript: Transcript) -> list[Message]:
    messages: list[Message] = [{"role": "user", "content": transcript.prompt}]
    if transcript.system_prompt:
        messages.insert(0, {"role": "system", "content": transcript.system_prompt})
    for turn in transcript.in_context:
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for call in turn.calls
        ]
        messages.append({"role": "assistant", "content": turn.text, "tool_calls": calls})
        messages += (
            {"role": "tool", "tool_call_id": c.id, "content": c.result} for c in turn.calls
        )
    return messages


def _read_turn(reply: _Reply, number: int) -> Turn:
    choice = reply.choices[0]
    message, content = choice.message, choice.message.content or ""
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content)
    thinking, text = split_thinking(content, already_open=THINK_END in content)
    calls: dict[str, Call] = {}
    for index, written in enumerate(message.tool_calls or ()):
        # Results are paired by id, and some servers give none, or the same one to every call.
        id = written.id if written.id and written.id not in calls else f"c{number:04d}{index:04d}"
        calls[id] = Call(written.function.name, id=id)
        set_arguments(calls[id], written.function.arguments or {})
    usage = reply.usage or _Usage()
    return Turn(
        text,
        list(calls.values()),
        reasoning=message.reasoning_content or message.reasoning or thinking,
        cut_off=StopReason.TURN_TOO_LONG if choice.finish_reason == "length" else None,
        input_tokens=usage.prompt_tokens or 0,
        reported_tokens=usage.completion_tokens
        or len(message.model_dump_json(exclude_none=True)) // _CHARACTERS_PER_TOKEN,
    )
