"""OpenAI's Responses API, as far as a swarm that keeps no conversations can honour it."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from pydantic import BaseModel, field_validator

from parl.ask.answering import Answer
from parl.serving.guards import Refusal
from parl.serving.protocol import (
    Format,
    Message,
    QuestionRequest,
    content_of,
    figures_of,
    question_in,
    tokens_of,
)

_PLACE = {"output_index": 0, "content_index": 0}


class _Text(BaseModel):
    format: Format | None = None


class ResponseRequest(QuestionRequest):
    input: list[Message]
    text: _Text | None = None
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: bool | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _as_messages(cls, items: Any) -> Any:
        """Another model's calls, their results and its reasoning are none of the swarm's."""
        if not isinstance(items, list):
            return [{"role": "user", "content": items}]
        kinds = [item.get("type") if isinstance(item, dict) else None for item in items]
        if "item_reference" in kinds:
            raise ValueError("the server keeps no earlier items; send the messages themselves")
        return [
            item if kind in (None, "message") else {"role": "tool"}
            for item, kind in zip(items, kinds, strict=True)
        ]

    @field_validator("previous_response_id", "conversation", "prompt", "background")
    @classmethod
    def _needs_no_store(cls, value: Any) -> Any:
        if value:
            raise ValueError("the server keeps nothing; send the earlier messages in `input`")
        return value

    def question(self) -> str:
        return question_in(self.input)

    def reply(self, model: str) -> "ResponseReply":
        form = self.text.format if self.text else None
        return ResponseReply(model, bool(form and form.type == "json_object"))


@dataclass(frozen=True)
class ResponseReply:
    model: str
    is_json: bool
    id: str = field(default_factory=lambda: f"resp_{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))
    numbers: Iterator[int] = field(default_factory=count)

    def whole(self, answer: Answer) -> dict[str, Any]:
        is_whole = answer.stop_reason == "answered"
        status, (read, written) = "completed" if is_whole else "incomplete", tokens_of(answer)
        return self._response(status) | {
            "output": [self._message(status, _part(content_of(answer, self.is_json)))],
            "incomplete_details": None if is_whole else {"reason": "max_output_tokens"},
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": read + written,
            },
            "swarm": figures_of(answer),
        }

    def first_event(self) -> str:
        return self._event("response.created", response=self._response("in_progress"))

    def progress_event(self, progress: dict[str, int]) -> str:
        response = self._response("in_progress")
        return self._event("response.in_progress", response=response, progress=progress)

    def last_events(self, answer: Answer) -> Iterator[str]:
        whole = self.whole(answer)
        (message,) = whole["output"]
        (part,), place = message["content"], _PLACE | {"item_id": message["id"]}
        begun = self._message("in_progress")
        yield self._event("response.output_item.added", output_index=0, item=begun)
        yield self._event("response.content_part.added", **place, part=_part(""))
        for line in part["text"].splitlines(keepends=True):
            yield self._event("response.output_text.delta", **place, delta=line, logprobs=[])
        yield self._event("response.output_text.done", **place, text=part["text"], logprobs=[])
        yield self._event("response.content_part.done", **place, part=part)
        yield self._event("response.output_item.done", output_index=0, item=message)
        yield self._event(f"response.{whole['status']}", response=whole)

    def error_events(self, refusal: Refusal) -> Iterator[str]:
        """OpenAI's client raises only for the nested `error`."""
        message = str(refusal)
        yield self._event("error", code=refusal.code, message=message, param=None, **refusal.body)
        code = "invalid_prompt" if refusal.status < 500 else "server_error"
        failed = self._response("failed") | {"error": {"code": code, "message": message}}
        yield self._event("response.failed", response=failed)

    def _response(self, status: str) -> dict[str, Any]:
        head = {"id": self.id, "object": "response", "created_at": self.created, "status": status}
        no_tools = {"tools": [], "tool_choice": "none", "parallel_tool_calls": False}
        return head | no_tools | {"model": self.model, "output": [], "error": None}

    def _message(self, status: str, *parts: dict[str, Any]) -> dict[str, Any]:
        head = {"id": self.id.replace("resp", "msg"), "type": "message", "role": "assistant"}
        return head | {"status": status, "content": parts}

    def _event(self, kind: str, /, **fields: Any) -> str:
        data = {"type": kind, "sequence_number": next(self.numbers)} | fields
        return f"event: {kind}\ndata: {json.dumps(data)}\n\n"


def _part(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
