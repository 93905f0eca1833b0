"""A chat engine on an OpenAI-compatible server."""

import json
import logging
import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from pydantic import ValidationError

from parl.clients.chat_messages import (
    CHARACTERS_PER_TOKEN,
    DENSEST_PROSE,
    DENSEST_TOOLS,
    Message,
    Reply,
    native_messages,
    text_messages,
)
from parl.clients.client import HttpClient, Refused
from parl.clients.cut_prompts import CutWatch, with_longer_question
from parl.clients.function import FunctionClient
from parl.episode import Transcript, Turn
from parl.errors import Outage
from parl.swarm.causes import Cause
from parl.swarm.engine import ContextFull, Sampling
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
_PROBE_TOKENS = 16  # the fewest that every provider allows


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
        self._refused_temperatures: deque[float] = deque(maxlen=64)
        self._takes_tools = False  # as far as is known
        self._cuts, self._has_cut = CutWatch(), False

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        exchange, is_native = _Exchange(self._server, self._meter), self._is_native
        request = _Request(transcript, tools, is_native)
        reply = await self._post(request, sampling, exchange)
        if await self._was_cut(request, sampling, exchange):
            raise ContextFull
        turn = reply.turn(len(transcript.turns), is_native)
        turn.input_tokens = exchange.input_tokens
        if tools and is_native and not self._takes_tools:
            turn = await self._with_tools_read(request, sampling, exchange, turn)
        turn.queued, turn.cost = exchange.queued, exchange.cost
        return turn

    async def _post(self, request: "_Request", sampling: Sampling, exchange: "_Exchange") -> Reply:
        """Some models refuse a field, which is then left out or renamed. Once that has helped, it
        is so from there on: a temperature only for that value, which may be one caller's."""
        turns, named = request.transcript.turns, set[str]()
        attached = {name for turn in turns for own in turn.attached for name in own}
        while True:
            refused = self._refused | named
            if sampling.temperature in self._refused_temperatures:
                refused.add("temperature")
            body = exchange.body = request.body(refused)
            optional = _optional_fields(sampling, "tools" in body, refused)
            fields = self._fixed | body | optional | self._extra_body
            exchange.asked = time.monotonic()
            try:
                sent = {name: value for name, value in fields.items() if value is not None}
                await self._server.post("/chat/completions", sent, hooks=exchange)
                break
            except Refused as refusal:
                if refusal.is_about_length and sampling.max_tokens > _MODEST_TOKENS:
                    # Some servers count all that a turn may write against their window.
                    sampling = replace(sampling, max_tokens=_MODEST_TOKENS)
                    continue
                if refusal.is_about_length:
                    raise ContextFull from None
                ours = optional.keys() - self._extra_body.keys() - {"max_completion_tokens"}
                found = {name for name in ours | attached if _refuses(refusal.detail, name)}
                if found <= refused:
                    raise
                named |= found
        if "temperature" in named and sampling.temperature not in self._refused_temperatures:
            self._refused_temperatures.append(sampling.temperature)
            message = "%s refuses the temperature %g, so it samples at its own"
            _warn(message, self._fixed["model"], sampling.temperature)
        self._refused |= named - {"temperature"}
        assert exchange.reply
        return exchange.reply

    async def _was_cut(
        self, request: "_Request", sampling: Sampling, exchange: "_Exchange"
    ) -> bool:
        assert exchange.reply
        read = exchange.reply.input_tokens
        if not self._cuts.suspects(request.transcript, exchange.body["messages"], exchange.reply):
            return False
        is_cut = await self._count(replace(request, is_padded=True), sampling, exchange) == read
        if is_cut and not self._has_cut:
            self._has_cut = True
            _warn(
                "%s cut a prompt to %d tokens, so its agent stops with context_full; give the "
                "server a longer context, as with OLLAMA_CONTEXT_LENGTH",
                self._server.url,
                read,
            )
        return is_cut

    async def _count(self, request: "_Request", sampling: Sampling, payer: "_Exchange") -> int:
        """The tokens that the server reads of a request, or 0 if it refuses it."""
        probe, short = _Exchange(self._server, self._meter), _PROBE_TOKENS
        try:
            reply = await self._post(request, replace(sampling, max_tokens=short), probe)
            return reply.input_tokens
        except (Refused, ContextFull):
            return 0
        finally:
            payer.cost += probe.cost
            payer.queued += probe.queued

    async def _with_tools_read(
        self, request: "_Request", sampling: Sampling, exchange: "_Exchange", turn: Turn
    ) -> Turn:
        """A server whose template has no place for tools drops them, and the model invents. The
        turn is then taken again, and all later ones, with the tools in the prompt."""
        transcript = request.transcript
        declared = json.dumps(exchange.body["tools"], ensure_ascii=False)
        of_prose = len(transcript.system_prompt + transcript.prompt) / DENSEST_PROSE
        least = of_prose + len(declared) / DENSEST_TOOLS
        if turn.calls or transcript.turns:
            self._takes_tools = True
        elif of_prose <= (read := turn.input_tokens) < least:
            with suppress(Refused):
                reply = await self._post(replace(request, is_native=False), sampling, exchange)
                bare = replace(request, tools=())
                if read < reply.input_tokens and read == await self._count(
                    bare, sampling, exchange
                ):
                    if self._is_native:
                        _warn("%s drops the tools, so they go in the prompt", self._server.url)
                    self._is_native, turn = False, reply.turn(0, has_native_calls=False)
                    turn.input_tokens = reply.input_tokens
            self._takes_tools = self._is_native  # if so, the doubt is settled
        return turn


@dataclass(frozen=True)
class _Request:
    transcript: Transcript
    tools: Sequence[Tool]
    is_native: bool
    is_padded: bool = False

    def body(self, refused: set[str]) -> Message:
        if self.is_native:
            messages = native_messages(self.transcript, refused)
        else:
            messages = text_messages(self.transcript, self.tools)
        declared = [tool.declaration for tool in self.tools] if self.is_native else []
        messages = with_longer_question(messages) if self.is_padded else messages
        return {"messages": messages} | ({"tools": declared} if declared else {})


@dataclass
class _Exchange:
    """One turn's tries. Each reply is paid for, also one that is of no use."""

    server: HttpClient | FunctionClient
    meter: Meter | None
    body: Message = field(default_factory=dict)
    asked: float = 0.0
    queued: float = 0.0
    cost: float = 0.0
    input_tokens: int = 0
    reply: Reply | None = None

    async def at_its_turn(self) -> None:
        if self.meter:
            await self.meter.check()
        self.queued += time.monotonic() - self.asked

    async def problem_of(self, answer: Any) -> Cause | None:
        try:
            reply = self.reply = Reply.model_validate(answer)
        except ValidationError:
            problem = Cause.quoting("sent no chat completion", self.server.quote(answer))
            if isinstance(answer, dict) and "choices" in answer and not answer["choices"]:
                return problem
            raise Outage(problem.within(f"{self.server.url} {{}}")) from None
        self.input_tokens = reply.input_tokens or len(json.dumps(self.body)) // CHARACTERS_PER_TOKEN
        if self.meter:
            self.cost += await self.meter.charge(self.input_tokens, reply.output_tokens)
        reason = self.server.quote(reply.finish_reason)
        if reply.is_filtered:  # as it would be again
            withheld = f"{self.server.url} withheld its reply"
            raise Outage(Cause(f"{withheld} (finish_reason {reason!r})", withheld))
        if not reply.is_interrupted:
            return None
        if self.meter:
            await self.meter.check()
        cause = self.server.quote(reply.choices[0].error or reason)
        return Cause(f"broke off its reply ({cause})", "broke off its reply")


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
