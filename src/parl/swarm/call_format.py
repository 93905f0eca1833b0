"""Tool calls and their results as text.

    <call>lookup {"name": "Lyon", "field": "country"}</call>
    <result>Lyon, country: France</result>

Calls are read only from what a model wrote in its own turn, never from a result.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json

from parl.episode import Call, Turn
from parl.swarm.tools import NAME, Tool

_SYNTAX = '<call>tool_name {"argument": "value"}</call>'
_NAME = re.compile(rf"\s*({NAME})")
_TAG = re.compile(r"<(?=/?(?:call|result)>)")
# Well under what a trace can hold: its JSON reader stops at 200 levels.
MAX_NESTING = 32


def with_tools(system_prompt: str, tools: Sequence[Tool]) -> str:
    """The system prompt, followed by the tools and how to call them."""
    if not tools:
        return system_prompt
    lines = [f"{tool.name}({_parameters(tool)}): {tool.description}" for tool in tools]
    usage = f"Call a tool as {_SYNTAX}. A turn without a call is your answer."
    return "\n".join(filter(None, [system_prompt, "Tools:", *lines, usage]))


def write_call(name: str, /, **arguments: Any) -> str:
    """Write a tool call as text, for a turn of a demonstration.

    It is translated for models with a call format of their own. Join several calls with `+`.

    Args:
        name: The tool's name.
        **arguments: Its arguments, which must be JSON values.

    Example:
        >>> import parl
        >>> parl.write_call("stock", part="A123")
        '<call>stock {"part": "A123"}</call>'
    """
    body = _TAG.sub(r"\\u003c", json.dumps(arguments, ensure_ascii=False))
    return f"<call>{name} {body}</call>"


def write_results(calls: Sequence[Call]) -> str:
    """One result per call, in call order. A result cannot close itself or pose as another."""
    return "\n".join(f"<result>{_TAG.sub('&lt;', call.result or '')}</result>" for call in calls)


def write_turn(turn: Turn) -> str:
    """Its words and calls, whatever format the calls were read from."""
    if not turn.calls:
        return turn.text
    calls = [write_call(call.name, **call.arguments) for call in turn.calls]
    return "\n".join(filter(None, [words_before_calls(turn.text), *calls]))


def words_before_calls(text: str) -> str:
    """In this format or a model's own."""
    return before_calls(text).partition("<tool_call>")[0].strip()


def write_reply_to(turn: Turn) -> str:
    return "\n\n".join(filter(None, [write_results(turn.calls), turn.follow_up]))


def read_calls(text: str) -> list[Call]:
    """Every call in a turn, in linear time. A malformed one comes back already failed."""
    return [_read_call(*call) for call in between_tags(text, "<call>", "</call>", _WHOLE)]


def json_before(tag: str) -> str:
    """A pattern for JSON up to such a tag, unless that stands in one of its strings."""
    return rf'(?P<json>(?:"(?:[^"\\\n]|\\.)*+"|[^"<\\]|<(?!/?{tag}>))*+)'


def between_tags(
    text: str, opening: str, closing: str, whole: re.Pattern[str]
) -> Iterator[tuple[str, bool]]:
    """Each call's body, and whether it is closed. One that `whole` matches may hold the tags."""
    at = text.find(opening)
    while at >= 0:
        start = at + len(opening)
        found = whole.match(text, start)
        if found and text.startswith(closing, found.end()) and _is_json(found["json"] or "{}"):
            at = text.find(opening, found.end())
            yield found[0], True
        else:
            at = text.find(opening, start)
            body, closed, _ = text[start : at if at >= 0 else None].partition(closing)
            yield body, bool(closed)


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except ValueError:
        return False
    return True


_WHOLE = re.compile(rf"\s*+{NAME}+{json_before('call')}")


def before_calls(text: str) -> str:
    return text.partition("<call>")[0]


def split_after_calls(text: str) -> list[str]:
    return re.split("(?<=</call>)", text)


def _read_call(body: str, closed: bool) -> Call:
    name = _NAME.match(body)
    call = Call(name[1] if name else "")
    if not name or not closed:
        call.fail(f"write a call as {_SYNTAX}")
    else:
        set_arguments(call, body[name.end() :])
    return call


def set_arguments(call: Call, arguments: Any) -> None:
    """Give the call its arguments, an object or its JSON text, or fail it."""
    if isinstance(arguments, str):
        try:
            arguments = from_json(arguments.strip() or "{}", allow_inf_nan=False)
        except ValueError as error:
            call.fail(f"the arguments are not valid JSON: {error}")
            return
    if not isinstance(arguments, dict):
        call.fail("the arguments must be a JSON object")
    elif _nesting(arguments) > MAX_NESTING:
        call.fail(f"the arguments are nested more than {MAX_NESTING} deep")
    else:
        call.arguments = arguments


def _nesting(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_nesting, value), default=0) if isinstance(value, list) else 0


def _parameters(tool: Tool) -> str:
    required = tool.schema.get("required", ())
    return ", ".join(
        f"{name}{'' if name in required else '?'}: {_type_name(schema)}"
        for name, schema in tool.schema.get("properties", {}).items()
    )


def _type_name(schema: Any) -> str:
    if not isinstance(schema, dict):  # `true` is a schema too
        return "any"
    if "enum" in schema:
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in schema["enum"])
    if "anyOf" in schema:
        return " | ".join(map(_type_name, schema["anyOf"]))
    kind = schema.get("type", "object" if "$ref" in schema else "any")
    return " | ".join(kind) if isinstance(kind, list) else str(kind)
