"""Plain typed functions as tools."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from parl.errors import ParlError
from parl.swarm.threads import in_thread

NAME = r"[\w.-]{1,64}"


class ToolError(Exception):
    """A call that cannot be served. The model reads the message as it stands."""


class Tool:
    """A function that a model may call. Its signature and docstring are what the model is told."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = name_of(function)
        documented = getattr(function, "func", function)  # a partial has a docstring of its own
        self.description = " ".join((inspect.getdoc(documented) or "").split())
        self._function = function
        try:
            self._names, fields = _fields(function)
            config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._arguments = create_model(self.name, __config__=config, **fields)
            self.schema: dict[str, Any] = _for_the_model(self._arguments.model_json_schema())
        except (PydanticUserError, NameError, SyntaxError, ValueError, TypeError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise ParlError(f"{self.name} cannot be a tool: {cause}") from None

    @property
    def declaration(self) -> dict[str, Any]:
        """The form that chat templates and OpenAI-compatible servers take."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}

    @property
    def is_callable_by_name(self) -> bool:
        return bool(re.fullmatch(NAME, self.name))

    def takes(self, arguments: dict[str, Any]) -> bool:
        try:
            self.check(arguments)
        except ToolError:
            return False
        return True

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function's types, or a ToolError that names the first bad one."""
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise ToolError(f"argument {first['loc'][0]!r}: {first['msg']}") from None
        return {self._names[field]: value for field, value in checked}

    async def run(self, arguments: dict[str, Any]) -> str:
        checked = self.check(arguments)
        if inspect.iscoroutinefunction(self._function):
            value = await self._function(**checked)
        else:
            value = await in_thread(lambda: self._function(**checked))
            value = await value if inspect.isawaitable(value) else value
        if isinstance(value, str):
            return value
        return json.dumps(to_jsonable_python(value, fallback=_plain), ensure_ascii=False)


def _plain(value: Any) -> Any:
    """Arrays and tensors as lists, since their own text leaves entries out."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def name_of(function: Callable[..., Any]) -> str:
    named = getattr(function, "func", function)
    return str(getattr(named, "__name__", type(named).__name__))


def _fields(function: Callable[..., Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """Fields go by aliases, because a parameter may be called `schema`, `json` or `_id`."""
    names: dict[str, str] = {}
    fields: dict[str, Any] = {}
    bound = getattr(function, "keywords", {})  # a partial's, which may well hold a key
    for name, slot in inspect.signature(function, eval_str=True).parameters.items():
        if slot.kind is slot.POSITIONAL_ONLY:
            raise ValueError(f"its parameter {name!r} cannot be given by name")
        if slot.kind not in (slot.VAR_POSITIONAL, slot.VAR_KEYWORD) and name not in bound:
            field = f"field{len(names)}"
            default = ... if slot.default is slot.empty else slot.default
            names[field] = name
            kind = Any if slot.annotation is slot.empty else slot.annotation
            fields[field] = (kind, Field(default, alias=name))
    return names, fields


def _for_the_model(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles only repeat the names, and a default that is not a number may be a key."""
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
        if not isinstance(part.get("default", 0), int | float):
            del part["default"]
    return schema
