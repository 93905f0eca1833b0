"""The two ways in which Hermes and Qwen models write a call between <tool_call> tags.

{"name": "lookup", "arguments": {"name": "Lyon"}}                          JSON
<function=lookup> <parameter=name> Lyon </parameter> </function>           XML, on lines
"""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic_core import from_json

from parl.episode import Call
from parl.swarm.call_format import between_tags, json_before, set_arguments
from parl.swarm.tools import NAME, Tool

Style = Literal["json", "xml"]
OPEN, CLOSE = "<tool_call>", "</tool_call>"

_FUNCTION = re.compile(f"<function=({NAME})>")
_PARAMETER = r"\s*+<parameter=[^>\n]*+>(?s:(?!</?parameter[=>]|<function=).)*+</parameter>"
_WHOLE = re.compile(
    rf"\s*+<function={NAME}>(?:{_PARAMETER})*+\s*+</function>\s*+|{json_before('tool_call')}"
)
_TAG = re.compile(r"<(?=/?tool_(?:call|response)>)")


def read_native_calls(text: str, tools: Sequence[Tool]) -> list[Call]:
    """Every call in a turn, in either style. A malformed one comes back already failed."""
    return [_read_call(*call, tools) for call in between_tags(text, OPEN, CLOSE, _WHOLE)]


def write_native_call(call: Call, style: Style) -> str:
    """What stands between the tags."""
    if style == "json":
        body = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
        return _TAG.sub(r"\\u003c", body)
    parameters = "".join(
        f"<parameter={name}>\n{as_result(_as_text(value))}\n</parameter>\n"
        for name, value in call.arguments.items()
    )
    return f"<function={call.name}>\n{parameters}</function>"


def as_result(text: str) -> str:
    """Text that can neither close its own tags nor pose as another result or a call."""
    return _TAG.sub("&lt;", text)


def _read_call(body: str, closed: bool, tools: Sequence[Tool]) -> Call:
    call = Call("")
    if not closed:
        call.fail(f"the call does not end with {CLOSE}")
    elif function := _FUNCTION.match(body.lstrip()):
        call.name = function[1]
        _read_parameters(call, body, tools)
    else:
        _read_json(call, body)
    return call


def _read_json(call: Call, body: str) -> None:
    try:
        written = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        call.fail(f"the call is not valid JSON: {error}")
        return
    if not isinstance(written, dict) or not isinstance(written.get("name"), str):
        call.fail('write a call as {"name": "tool_name", "arguments": {"argument": "value"}}')
        return
    call.name = written["name"][:64]
    set_arguments(call, written.get("arguments", written.get("parameters", {})))


def _read_parameters(call: Call, body: str, tools: Sequence[Tool]) -> None:
    called = [tool for tool in tools if tool.name == call.name]
    schema = called[0].schema if called else {}
    arguments = {}
    for piece in body.split("<parameter=")[1:]:
        name, _, rest = piece.partition(">")
        text, closed, _ = rest.partition("</parameter>")
        if not closed:
            call.fail("a parameter does not end with </parameter>")
            return
        types = _types(schema.get("properties", {}).get(name), schema)
        arguments[name] = _typed(text.removeprefix("\n").removesuffix("\n"), types)
    set_arguments(call, arguments)


def _typed(text: str, types: list[Any]) -> Any:
    """This style quotes nothing, so only the schema tells the number 7 from the text "7"."""
    if "null" in types and text in ("null", "None"):
        return None
    try:
        value = from_json(text.lower() if text in ("True", "False") else text, allow_inf_nan=False)
    except ValueError:
        return text
    is_list = "array" in types and isinstance(value, list)
    return text if "string" in types and not is_list else value


def _types(schema: Any, root: dict[str, Any], depth: int = 4) -> list[Any]:
    if not (isinstance(schema, dict) and depth):  # `true` is a schema too
        return []
    choices = [option for key in ("anyOf", "oneOf", "allOf") for option in schema.get(key, ())]
    if found := re.fullmatch("#/([^/]+)/([^/]+)", str(schema.get("$ref"))):
        choices.append(root.get(found[1], {}).get(found[2]))
    values = [*schema.get("enum", ()), schema.get("const")]
    own = schema.get("type", "string" if any(isinstance(value, str) for value in values) else None)
    listed = [kind for choice in choices for kind in _types(choice, root, depth - 1)]
    return listed + (own if isinstance(own, list) else [own])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
