"""Tool calls and their results as text.

    <call>lookup {"name": "Lyon", "field": "country"}</call>
    <result>Lyon, country: France</result>

Calls are read only from what a model wrote in its own turn, never from a result.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from parl.episode import Call
from parl.swarm.tools import Tool

_SYNTAX = '<call>tool_name {"argument": "value"}</call>'
_NAME = re.compile(r"\s*([\w.-]{1,64})")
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
    body = _TAG.sub(r"\\u003c", json.dumps(arguments, ensure_ascii=False))
    return f"<call>{name} {body}</call>"


def write_results(calls: Sequence[Call]) -> str:
    """One result per call, in call order. A result cannot close itself or pose as another."""
    return "\n".join(f"<result>{_TAG.sub('&lt;', call.result or '')}</result>" for call in calls)


def read_calls(text: str) -> list[Call]:
    """Every call in a turn, in linear time. A malformed one comes back already failed."""
    return [_read_call(piece) for piece in text.split("<call>")[1:]]


def split_after_calls(text: str) -> list[str]:
    return re.split("(?<=</call>)", text)


def _read_call(piece: str) -> Call:
    body, closed, _ = piece.partition("</call>")
    name = _NAME.match(body)
    call = Call(name[1] if name else "")
    if not name or not closed:
        call.fail(f"write a call as {_SYNTAX}")
        return call
    try:
        arguments = from_json(body[name.end() :].strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        call.fail(f"the arguments are not valid JSON: {error}")
        return call
    if not isinstance(arguments, dict):
        call.fail("the arguments must be a JSON object")
    elif _nesting(arguments) > MAX_NESTING:
        call.fail(f"the arguments are nested more than {MAX_NESTING} deep")
    else:
        call.arguments = arguments
    return call


def _nesting(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_nesting, value), default=0) if isinstance(value, list) else 0


def _parameters(tool: Tool) -> str:
    required = tool.schema.get("required", ())
    return ", ".join(
        f"{name}{'' if name in required else '?'}: {_type_name(schema)}"
        for name, schema in tool.schema["properties"].items()
    )


def _type_name(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in schema["enum"])
    if "anyOf" in schema:
        return " | ".join(map(_type_name, schema["anyOf"]))
    return str(schema.get("type", "any"))
