"""OpenAI's chat completions, as far as a swarm can honour them."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from parl.ask.answering import Answer
from parl.serving.guards import Refusal
from parl.serving.protocol import (
    Format,
    Message,
    NoDemand,
    QuestionRequest,
    content_of,
    figures_of,
    question_in,
    tokens_of,
)
from parl.serving.streaming import event

_DONE = "data: [DONE]\n\n"


class _StreamOptions(BaseModel):
    include_usage: bool | None = False


class ChatRequest(QuestionRequest):
    messages: list[Message] = Field(min_length=1)
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    function_call: NoDemand = None
    response_format: Format | None = None

    def question(self) -> str:
        return question_in(self.messages)

    def reply(self, model: str) -> "ChatReply":
        form, options = self.response_format, self.stream_options
        is_json = bool(form and form.type == "json_object")
        return ChatReply(model, is_json, bool(options and options.include_usage))


@dataclass(frozen=True)
class ChatReply:
    model: str
    is_json: bool
    streams_usage: bool
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": content_of(answer, self.is_json)}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
        return self._with("chat.completion", [choice]) | _totals(answer)

    def first_event(self) -> str:
        return event(self._chunk({"role": "assistant", "content": ""}))

    def progress_event(self, progress: dict[str, int]) -> str:
        return event(self._chunk({"content": ""}) | {"progress": progress})

    def last_events(self, answer: Answer) -> Iterator[str]:
        for line in content_of(answer, self.is_json).splitlines(keepends=True):
            yield event(self._chunk({"content": line}))
        yield event(self._chunk({}, _finish_reason(answer)) | {"swarm": figures_of(answer)})
        if self.streams_usage:
            yield event(self._with("chat.completion.chunk", []) | _totals(answer))
        yield _DONE

    def error_events(self, refusal: Refusal) -> Iterator[str]:
        yield event(refusal.body)
        yield _DONE

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._with("chat.completion.chunk", [choice])

    def _with(self, kind: str, choices: list[Any]) -> dict[str, Any]:
        head = {"id": self.id, "created": self.created, "model": self.model}
        return head | {"object": kind, "choices": choices}


def _finish_reason(answer: Answer) -> str:
    return "stop" if answer.stop_reason == "answered" else "length"


def _totals(answer: Answer) -> dict[str, Any]:
    read, written = tokens_of(answer)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"usage": usage, "swarm": figures_of(answer)}
