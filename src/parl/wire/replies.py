"""A finished reply as a chat completion or a response, whole or as a stream of events."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from parl.episode import Call
from parl.wire.guards import Refusal

_DONE = "data: [DONE]\n\n"


@dataclass(frozen=True)
class Output:
    text: str
    is_whole: bool
    input_tokens: int
    output_tokens: int
    calls: Sequence[Call] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)  # fields of our own


def event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"


@dataclass(frozen=True)
class ChatReply:
    model: str
    streams_usage: bool
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, output: Output) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": output.text}
        if output.calls:
            message |= {"content": output.text or None, "tool_calls": _tool_calls(output)}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(output)}
        return self._with("chat.completion", [choice]) | _totals(output)

    def first_event(self) -> str:
        return event(self._chunk({"role": "assistant", "content": ""}))

    def progress_event(self, progress: dict[str, int]) -> str:
        return event(self._chunk({"content": ""}) | {"progress": progress})

    def last_events(self, output: Output) -> Iterator[str]:
        for line in output.text.splitlines(keepends=True):
            yield event(self._chunk({"content": line}))
        for index, call in enumerate(_tool_calls(output)):
            yield event(self._chunk({"tool_calls": [call | {"index": index}]}))
        yield event({**self._chunk({}, _finish_reason(output)), **output.extra})
        if self.streams_usage:
            yield event(self._with("chat.completion.chunk", []) | _totals(output))
        yield _DONE

    def error_events(self, refusal: Refusal) -> Iterator[str]:
        yield event(refusal.body)
        yield _DONE

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._with("chat.completion.chunk", [choice])

    def _with(self, kind: str, choices: list[Any]) -> dict[str, Any]:
        head = {"id": self.id, "created": self.created, "model": self.model}
        return head | {"object": kind, "choices": choices}


def _tool_calls(output: Output) -> list[dict[str, Any]]:
    return [{"id": c.id, "type": "function", "function": _function(c)} for c in output.calls]


def _function(call: Call) -> dict[str, str]:
    return {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}


def _finish_reason(output: Output) -> str:
    return "tool_calls" if output.calls else "stop" if output.is_whole else "length"


def _totals(output: Output) -> dict[str, Any]:
    read, written = output.input_tokens, output.output_tokens
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"usage": usage, **output.extra}


@dataclass(frozen=True)
class ResponseReply:
    model: str
    id: str = field(default_factory=lambda: f"resp_{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))
    numbers: Iterator[int] = field(default_factory=count)

    def whole(self, output: Output) -> dict[str, Any]:
        is_whole = output.is_whole or output.calls
        status = "completed" if is_whole else "incomplete"
        message = {"id": self.id.replace("resp", "msg"), "type": "message", "role": "assistant"}
        items: list[dict[str, Any]] = [
            {"id": f"fc_{call.id}", "type": "function_call", "call_id": call.id} | _function(call)
            for call in output.calls
        ]
        if output.text or not items:
            items.insert(0, message | {"content": [_part(output.text)]})
        return self._response(status) | {
            "output": [item | {"status": status} for item in items],
            "incomplete_details": None if is_whole else {"reason": "max_output_tokens"},
            "usage": {
                "input_tokens": output.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": output.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": output.input_tokens + output.output_tokens,
            },
            **output.extra,
        }

    def first_event(self) -> str:
        return self._event("response.created", response=self._response("in_progress"))

    def progress_event(self, progress: dict[str, int]) -> str:
        response = self._response("in_progress")
        return self._event("response.in_progress", response=response, progress=progress)

    def last_events(self, output: Output) -> Iterator[str]:
        whole = self.whole(output)
        for index, item in enumerate(whole["output"]):
            is_text = item["type"] == "message"
            empty: dict[str, Any] = {"content": []} if is_text else {"arguments": ""}
            begun = item | empty | {"status": "in_progress"}
            yield self._event("response.output_item.added", output_index=index, item=begun)
            place = {"output_index": index, "item_id": item["id"]}
            yield from (self._text_events if is_text else self._call_events)(item, place)
            yield self._event("response.output_item.done", output_index=index, item=item)
        yield self._event(f"response.{whole['status']}", response=whole)

    def error_events(self, refusal: Refusal) -> Iterator[str]:
        """OpenAI's client raises only for the nested `error`."""
        message = str(refusal)
        yield self._event("error", code=refusal.code, message=message, param=None, **refusal.body)
        code = "invalid_prompt" if refusal.status < 500 else "server_error"
        failed = self._response("failed") | {"error": {"code": code, "message": message}}
        yield self._event("response.failed", response=failed)

    def _text_events(self, item: dict[str, Any], place: dict[str, Any]) -> Iterator[str]:
        (part,), place = item["content"], place | {"content_index": 0}
        yield self._event("response.content_part.added", **place, part=_part(""))
        for line in part["text"].splitlines(keepends=True):
            yield self._event("response.output_text.delta", **place, delta=line, logprobs=[])
        yield self._event("response.output_text.done", **place, text=part["text"], logprobs=[])
        yield self._event("response.content_part.done", **place, part=part)

    def _call_events(self, item: dict[str, Any], place: dict[str, Any]) -> Iterator[str]:
        kind, arguments = "response.function_call_arguments", item["arguments"]
        yield self._event(f"{kind}.delta", **place, delta=arguments)
        yield self._event(f"{kind}.done", **place, name=item["name"], arguments=arguments)

    def _response(self, status: str) -> dict[str, Any]:
        head = {"id": self.id, "object": "response", "created_at": self.created, "status": status}
        no_tools = {"tools": [], "tool_choice": "none", "parallel_tool_calls": False}
        return head | no_tools | {"model": self.model, "output": [], "error": None}

    def _event(self, kind: str, /, **fields: Any) -> str:
        data = {"type": kind, "sequence_number": next(self.numbers)} | fields
        return f"event: {kind}\ndata: {json.dumps(data)}\n\n"


def _part(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


Reply = ChatReply | ResponseReply
