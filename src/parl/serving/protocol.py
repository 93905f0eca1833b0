"""OpenAI's chat completions, as far as a swarm can honour them."""

import json
import time
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from parl.rollout.answering import Answer


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_TextPart] | None = None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content)


class _StreamOptions(BaseModel):
    include_usage: bool | None = False


class _Format(BaseModel):
    type: Literal["text", "json_object"]


class ChatRequest(BaseModel, allow_inf_nan=False):
    """Fields that would change the kind of reply are refused. Any others are ignored."""

    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    seed: int | None = None
    metadata: dict[str, Any] | None = None
    store: bool | None = None
    n: Literal[1] | None = None
    tools: Annotated[list[Any], Field(max_length=0)] | None = None
    response_format: _Format | None = None

    def question(self) -> str:
        """The swarm was trained on single questions, so earlier messages are quoted in the last.

        It was also trained with a system prompt of its own, so a client's is left out.
        """
        said = [message for message in self.messages if message.role in ("user", "assistant")]
        if not said or said[-1].role != "user":
            raise ValueError("the last message must be the user's")
        *earlier, last = said
        lines = [f"{m.role}: {json.dumps(m.text, ensure_ascii=False)}" for m in earlier if m.text]
        if not (lines and last.text.strip()):
            return last.text
        return "\n".join(["Earlier in this conversation:", *lines, "", last.text])


@dataclass(frozen=True)
class Reply:
    model: str
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))
    is_json: bool = False

    def whole(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": self._content(answer)}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
        return self._with("chat.completion", [choice]) | _totals(answer)

    def first_chunk(self) -> dict[str, Any]:
        return self._chunk({"role": "assistant", "content": ""})

    def progress_chunk(self, progress: dict[str, int]) -> dict[str, Any]:
        return self._chunk({"content": ""}) | {"progress": progress}

    def last_chunks(self, answer: Answer, with_usage: bool) -> list[dict[str, Any]]:
        lines = self._content(answer).splitlines(keepends=True)
        chunks = [self._chunk({"content": line}) for line in lines]
        chunks.append(self._chunk({}, _finish_reason(answer)) | {"swarm": _figures(answer)})
        return chunks + [self._with("chat.completion.chunk", []) | _totals(answer)] * with_usage

    def _content(self, answer: Answer) -> str:
        if self.is_json:
            return json.dumps(as_json(answer), ensure_ascii=False)
        return answer.text_with_notice

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._with("chat.completion.chunk", [choice])

    def _with(self, kind: str, choices: list[Any]) -> dict[str, Any]:
        head = {"id": self.id, "created": self.created, "model": self.model}
        return head | {"object": kind, "choices": choices}


def error_body(status: int, message: str, code: str) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def as_json(answer: Answer) -> dict[str, Any]:
    return {"answer": answer.text} | _figures(answer)


def _finish_reason(answer: Answer) -> str:
    return "stop" if answer.stop_reason == "answered" else "length"


def _totals(answer: Answer) -> dict[str, Any]:
    top = answer.transcript
    read = sum(turn.input_tokens for agent in top.walk() for turn in agent.turns)
    usage = {"prompt_tokens": read, "completion_tokens": top.total_tokens}
    return {"usage": usage | {"total_tokens": sum(usage.values())}, "swarm": _figures(answer)}


def _figures(answer: Answer) -> dict[str, Any]:
    names = "critical_steps", "subagents", "failed_subagents", "stop_reason", "modelled_seconds"
    fields = answer.fields()
    return {name: fields[name] for name in (*names, "missing", "table", "cells")}
