"""What OpenAI's two forms of asking have in common."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from parl.ask.answering import Answer
from parl.serving.guards import Refusal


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


class _TextPart(BaseModel):
    type: Literal["text", "input_text", "output_text", "refusal"]
    text: str = ""


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_TextPart] | None = None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content)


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


def content_of(answer: Answer, is_json: bool) -> str:
    return json.dumps(as_json(answer), ensure_ascii=False) if is_json else answer.text_with_notice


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
