"""OpenAI's chat completions and Responses, as far as a swarm can honour them."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, field_validator

from parl.ask.answering import Answer
from parl.wire.guards import Refusal
from parl.wire.replies import ChatReply, Output, Reply, ResponseReply
from parl.wire.requests import Message, StreamOptions


def _check_no_demand(choice: Any) -> Any:
    """Some clients offer their tools with every request. Only a demand cannot be met."""
    mode = choice
    if isinstance(choice, dict):
        allowed = choice.get("allowed_tools", choice)
        mode = allowed.get("mode", choice.get("type")) if isinstance(allowed, dict) else "required"
        mode = mode or "required"
    if mode not in (None, "none", "auto"):
        raise ValueError("the swarm calls only tools of its own; use auto or none")
    return choice


NoDemand = Annotated[Any, AfterValidator(_check_no_demand)]


class Format(BaseModel):
    type: Literal["text", "json_object"]


class QuestionRequest(BaseModel, allow_inf_nan=False):
    """Fields that would change the kind of reply are refused. Any others are ignored."""

    stream: bool | None = False
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    seed: int | None = None
    metadata: dict[str, Any] | None = None
    store: bool | None = None
    tool_choice: NoDemand = None


class ChatRequest(QuestionRequest):
    messages: list[Message] = Field(min_length=1)
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    function_call: NoDemand = None
    response_format: Format | None = None

    def question(self) -> str:
        return question_in(self.messages)

    def reply(self, model: str) -> Reply:
        return ChatReply(model, bool(self.stream_options and self.stream_options.include_usage))

    def output(self, answer: Answer) -> Output:
        return _output(answer, self.response_format)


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

    def reply(self, model: str) -> Reply:
        return ResponseReply(model)

    def output(self, answer: Answer) -> Output:
        return _output(answer, self.text.format if self.text else None)


def question_in(messages: Sequence[Message]) -> str:
    """The swarm was trained on single questions, so earlier messages are quoted in the last.

    It was also trained with a system prompt and tools of its own, so a client's are left out.
    """
    said = [message for message in messages if message.role not in ("system", "developer")]
    if not said or said[-1].role != "user":
        raise Refusal(400, "the last message must be the user's", "invalid_request")
    *earlier, last = (message for message in said if message.role in ("user", "assistant"))
    lines = [f"{m.role}: {json.dumps(m.text, ensure_ascii=False)}" for m in earlier if m.text]
    if not (lines and last.text.strip()):
        return last.text
    return "\n".join(["Earlier in this conversation:", *lines, "", last.text])


def _output(answer: Answer, form: Format | None) -> Output:
    is_json, is_whole = form and form.type == "json_object", answer.stop_reason == "answered"
    text = json.dumps(as_json(answer), ensure_ascii=False) if is_json else answer.text_with_notice
    return Output(text, is_whole, *tokens_of(answer), extra={"swarm": figures_of(answer)})


def as_json(answer: Answer) -> dict[str, Any]:
    return {"answer": answer.text} | figures_of(answer)


def tokens_of(answer: Answer) -> tuple[int, int]:
    """Those that all its agents read, and those that they wrote."""
    top = answer.transcript
    return sum(turn.input_tokens for agent in top.walk() for turn in agent.turns), top.total_tokens


def figures_of(answer: Answer) -> dict[str, Any]:
    names = "critical_steps", "subagents", "failed_subagents", "stop_reason", "modelled_seconds"
    fields = answer.fields()
    return {name: fields[name] for name in (*names, "missing", "table", "cells")}
