"""A request for a chat model's next turn. One in the Responses API is read as the same chat.

Fields that would change the kind of reply are honoured or refused. Any others are ignored.
"""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, Field, PositiveInt, model_validator

from parl.swarm.tools import NAME
from parl.wire.replies import ChatReply, Reply, ResponseReply

_STORED = ("previous_response_id", "conversation", "prompt", "background")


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


class _Called(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Called


class ChatMessage(Message):
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None


class Function(BaseModel):
    name: Annotated[str, Field(pattern=f"^{NAME}$")]
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: Function


class _NamedChoice(BaseModel):
    function: _Called


class _Schema(BaseModel):
    value: dict[str, Any] = Field(alias="schema")


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class TurnRequest(BaseModel, allow_inf_nan=False):
    messages: list[ChatMessage] = Field(min_length=1)
    model: str = ""
    tools: list[_Tool] | None = None
    tool_choice: Literal["none", "auto", "required"] | _NamedChoice | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    max_tokens: PositiveInt | None = Field(
        default=None,
        validation_alias=AliasChoices("max_output_tokens", "max_completion_tokens", "max_tokens"),
    )
    stop: str | list[str] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    seed: int | None = None
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    functions: None = None

    def reply(self) -> Reply:
        options = self.stream_options
        return ChatReply(self.model, bool(options and options.include_usage))


class ResponsesTurnRequest(TurnRequest):
    @model_validator(mode="before")
    @classmethod
    def _as_a_chat(cls, fields: Any) -> Any:
        try:
            return _as_a_chat(fields)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"it is not in the form of the Responses API: {error!r}") from None

    def reply(self) -> Reply:
        return ResponseReply(self.model)


def _as_a_chat(fields: dict[str, Any]) -> dict[str, Any]:
    if stored := next(filter(fields.get, _STORED), None):
        raise ValueError(f"{stored} needs a store; send the earlier messages in `input`")
    items, choice = fields["input"], fields.get("tool_choice")
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    messages = [{"role": "system", "content": fields.get("instructions")}]
    messages += (_as_a_message(item) for item in items if item.get("type") != "reasoning")
    form = (fields.get("text") or {}).get("format")
    return fields | {
        "messages": messages,
        "tools": [{"type": tool["type"], "function": tool} for tool in fields.get("tools") or ()],
        "tool_choice": {"function": choice} if isinstance(choice, dict) else choice,
        "response_format": form and form | {"json_schema": form if "schema" in form else None},
    }


def _as_a_message(item: dict[str, Any]) -> dict[str, Any]:
    match item.get("type") or "message":
        case "message":
            return item
        case "function_call":
            return {"role": "assistant", "tool_calls": [{"id": item["call_id"], "function": item}]}
        case "function_call_output":
            return {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
        case kind:
            raise ValueError(
                f"an input of the type {kind!r} cannot be read; send messages and calls"
            )
