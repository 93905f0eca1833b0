"""A chat engine on an OpenAI-compatible server."""

import json
import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from pydantic import ValidationError

from parl.engines.function import FunctionClient
from parl.engines.http.chat_messages import (
    CHARACTERS_PER_TOKEN,
    Message,
    Reply,
    native_messages,
    text_messages,
)
from parl.engines.http.client import Hooks, HttpClient, Refused
from parl.episode import Transcript, Turn
from parl.swarm.engine import ContextFull, Outage, Sampling
from parl.swarm.thinking import Thinking
from parl.swarm.tools import Tool

CallFormat = Literal["native", "parl"]

_UNKNOWN_FIELD = re.compile(
    "unsupported|not (support|permit|allowed)|unknown|unexpected|unrecogni[sz]ed", re.IGNORECASE
)
_BAD_VALUE = re.compile(
    r"deprecated|unavailable|\binvalid\b|\bonly\b|(must|should) be", re.IGNORECASE
)
_MODEST_TOKENS = 1024
# No tokenizer packs more characters than these into a token, of prose and of tools' JSON.
_DENSEST_PROSE, _DENSEST_TOOLS = 6, 10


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
        call_format: CallFormat = "native",
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        """A field of `extra_body` replaces ours of that name, and None leaves it out."""
        self._server, self._meter = server, meter
        self._fixed: dict[str, Any] = {"model": model}
        if thinking != "auto":
            self._fixed["chat_template_kwargs"] = {"enable_thinking": thinking == "on"}
        self._is_native, self._extra_body = call_format == "native", dict(extra_body or {})
        self._refused = {name for name, value in self._extra_body.items() if value is None}
        self._takes_tools: bool | None = None

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        def request() -> Message:
            if not self._is_native:
                return {"messages": text_messages(transcript, tools)}
            declared = {"tools": [tool.declaration for tool in tools]} if tools else {}
            return {"messages": native_messages(transcript, self._refused)} | declared

        attached = {name for turn in transcript.turns for own in turn.attached for name in own}
        exchange = _Exchange(self._server, self._meter, request)
        await self._post(request, sampling, attached, exchange)
        assert exchange.reply
        turn = exchange.reply.turn(len(transcript.turns), self._is_native)
        if tools and self._is_native and self._takes_tools is None:
            self._check_tools_arrive(transcript, tools, turn)
        turn.queued, turn.cost = exchange.sent - exchange.asked, exchange.cost
        turn.input_tokens = exchange.input_tokens
        return turn

    async def _post(
        self, request: Callable[[], Message], sampling: Sampling, attached: set[str], hooks: Hooks
    ) -> None:
        """Some models refuse a field. It is then left out, or renamed, from there on."""
        while True:
            body = request()
            optional = _optional_fields(sampling, "tools" in body, self._refused)
            kept_attached = attached - self._refused
            fields = self._fixed | body | optional | self._extra_body
            try:
                sent = {name: value for name, value in fields.items() if value is not None}
                await self._server.post("/chat/completions", sent, hooks=hooks)
                return
            except Refused as refusal:
                if refusal.is_about_length and sampling.max_tokens > _MODEST_TOKENS:
                    # Some servers count all that a turn may write against their window.
                    sampling = replace(sampling, max_tokens=_MODEST_TOKENS)
                    continue
                if refusal.is_about_length:
                    raise ContextFull from None
                ours = optional.keys() - self._extra_body.keys() - {"max_completion_tokens"}
                named = {name for name in ours | kept_attached if _refuses(refusal.detail, name)}
                if not named:
                    raise
                if "temperature" in named - self._refused:
                    message = "%s refuses the temperature %g, so it samples at its own"
                    _warn(message, self._fixed["model"], sampling.temperature)
                self._refused |= named

    def _check_tools_arrive(
        self, transcript: Transcript, tools: Sequence[Tool], turn: Turn
    ) -> None:
        """A server whose template has no place for tools drops them, and the model invents."""
        declared = json.dumps([tool.declaration for tool in tools], ensure_ascii=False)
        prose = transcript.system_prompt + transcript.prompt
        least = len(declared) / _DENSEST_TOOLS + len(prose) / _DENSEST_PROSE
        if turn.calls:
            self._takes_tools = True
        elif 0 < turn.input_tokens < least:
            self._takes_tools = False
            _warn(
                "%s read only %d tokens, too few to hold the tools, so it answered without them; "
                "set model.call_format=parl (or subagent.call_format) to put them in the prompt",
                self._server.url,
                turn.input_tokens,
            )


@dataclass
class _Exchange:
    """One turn's tries. Each reply is paid for, also one that is of no use."""

    server: HttpClient | FunctionClient
    meter: Meter | None
    request: Callable[[], Message]
    asked: float = field(default_factory=time.monotonic)
    sent: float = 0.0
    cost: float = 0.0
    input_tokens: int = 0
    reply: Reply | None = None

    async def at_its_turn(self) -> None:
        if self.meter:
            await self.meter.check()
        self.sent = time.monotonic()

    async def problem_of(self, answer: Any) -> str:
        try:
            reply = self.reply = Reply.model_validate(answer)
        except ValidationError:
            problem = f"sent no chat completion: {self.server.quote(answer)}"
            if isinstance(answer, dict) and "choices" in answer and not answer["choices"]:
                return problem
            raise Outage(f"{self.server.url} {problem}") from None
        self.input_tokens = (
            reply.input_tokens or len(json.dumps(self.request())) // CHARACTERS_PER_TOKEN
        )
        if self.meter:
            self.cost += await self.meter.charge(self.input_tokens, reply.output_tokens)
        reason = self.server.quote(reply.finish_reason)
        if reply.is_filtered:  # as it would be again
            raise Outage(f"{self.server.url} withheld its reply (finish_reason {reason!r})")
        if not reply.is_interrupted:
            return ""
        if self.meter:
            await self.meter.check()
        cause = reply.choices[0].error
        return f"broke off its reply ({self.server.quote(cause or reason)})"


def _optional_fields(sampling: Sampling, has_tools: bool, refused: set[str]) -> Message:
    fields: Message = {
        "max_completion_tokens" if "max_tokens" in refused else "max_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "seed": sampling.seed % 2**31,
    }
    if has_tools:  # llama-server allows one call a turn unless told otherwise
        fields["parallel_tool_calls"] = True
    if sampling.schema:
        schema = {"name": "reply", "strict": True, "schema": sampling.schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return {name: value for name, value in fields.items() if name not in refused}


def _refuses(detail: str, name: str) -> bool:
    if name == "response_format":  # servers refuse it in too many words to list
        return bool(re.search("response.format|schema|structured|grammar", detail, re.IGNORECASE))
    may_go = name in ("temperature", "seed", "parallel_tool_calls") and _BAD_VALUE.search(detail)
    named = "content|reasoning|thinking" if name == "content" else re.escape(name)
    return bool(re.search(rf"(?i)\b(?:{named})\b", detail)) and bool(
        may_go or _UNKNOWN_FIELD.search(detail)
    )


def _warn(message: str, *values: object) -> None:
    logging.getLogger("parl").warning(message, *values)
