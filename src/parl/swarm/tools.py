"""Plain typed functions as tools."""

import asyncio
import copy
import inspect
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar, get_args, get_origin

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from parl.episode import Call, Source, Transcript
from parl.errors import Halt, Outage, ParlError
from parl.swarm.secrets import without_secrets
from parl.swarm.threads import called, within_a_tool
from parl.swarm.tool_values import as_result

NAME = r"[\w.-]{1,64}"
MAX_ERROR_LENGTH = 200

_FROM_THE_TASK = "the task's environment"

if TYPE_CHECKING:
    _Kind = TypeVar("_Kind")
    Environment = Annotated[_Kind, _FROM_THE_TASK]
else:

    class Environment:
        """The type of a tool's parameter that gets the task's open environment.

        The model is not told of it. To a type checker, `Environment[T]` is `T`.

        Example:
            >>> import parl
            >>> def stock(part: str, shelf: parl.Environment[dict]) -> int:
            ...     return shelf[part]
            >>> list(parl.Tool(stock).schema["properties"])
            ['part']
        """

        def __class_getitem__(cls, kind: type) -> object:
            return Annotated[kind, _FROM_THE_TASK]


class ToolError(Exception):
    """A call that cannot be served. The model reads the message, without any keys in it."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


@dataclass
class ToolContext:
    """What one episode gives each of its calls."""

    hidden: Mapping[str, Any]  # values for the parameters that the model is not told of
    seconds: float
    orchestrator: Transcript | None = None
    was_starved: bool = False  # a deadline passed while a call waited for its rate limit


class Sourced(str):
    """A tool's result that says which passages it shows."""

    sources: Sequence[Source]

    def __new__(cls, text: str, sources: Sequence[Source] = ()) -> "Sourced":
        result = super().__new__(cls, text)
        result.sources = sources
        return result

    def sources_within(self, chars: int) -> list[Source]:
        """Its passages, as far as they are shown if it is cut after so many characters."""
        rooms = ((source, chars - self.find(source.passage)) for source in self.sources)
        return [
            replace(source, passage=source.passage[:room]) for source, room in rooms if room > 0
        ]


class Tool:
    """A Python function that a model may call, with its arguments checked against its hints.

    Args:
        function: A plain or async function. Its name, signature and docstring are what the model
            is told. Keywords bound by `functools.partial` are not shown.

    Example:
        >>> import asyncio, parl
        >>> def stock(part: str) -> int:
        ...     "How many of a part are left."
        ...     return {"A123": 40}[part]
        >>> tool = parl.Tool(stock)
        >>> tool.name, tool.description
        ('stock', 'How many of a part are left.')
        >>> asyncio.run(tool.run({"part": "A123"}))
        '40'
    """

    delegates = False  # whether an agent that works alone goes without it
    hidden: tuple[str, ...] = ()  # parameters that the episode's context fills
    of_environment: tuple[str, ...] = ()  # those that get the task's environment

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = name_of(function)
        documented = getattr(function, "func", function)  # a partial has a docstring of its own
        self.description = " ".join((inspect.getdoc(documented) or "").split())
        self._function = function
        try:
            self._names, fields, self.of_environment = _fields(function)
            config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._arguments = create_model(self.name, __config__=config, **fields)
            self.schema: dict[str, Any] = _for_the_model(self._arguments.model_json_schema())
        except (PydanticUserError, NameError, SyntaxError, ValueError, TypeError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise ParlError(f"{self.name} cannot be a tool: {cause}") from None

    @property
    def declaration(self) -> dict[str, Any]:
        """The tool's description in the form that chat templates and OpenAI's API take."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}

    @property
    def is_callable_by_name(self) -> bool:
        """Whether its name can be written in a call. A lambda's cannot."""
        return bool(re.fullmatch(NAME, self.name))

    def turn_grammar(self, question: str, offered: Sequence[str]) -> str | None:
        """The grammar of a whole turn, if the tool has one among the `offered` tools."""
        return None

    def hiding(self, names: Sequence[str]) -> Self:
        """Give the same tool with the parameters in `names` hidden from the model."""
        properties, tool = self.schema.get("properties", {}), copy.copy(self)
        tool.hidden = tuple(name for name in names if name in properties)
        shown = {name: about for name, about in properties.items() if name not in names}
        required = [name for name in self.schema.get("required", ()) if name in shown]
        tool.schema = self.schema | {"properties": shown, "required": required}
        return tool if tool.hidden else self

    def adding(self, sentence: str) -> Self:
        """Give the same tool with one more sentence in its description."""
        tool = copy.copy(self)
        tool.description = f"{self.description} {sentence}"
        return tool

    def mistakes(self, arguments: dict[str, Any]) -> dict[Any, str]:
        """Say what is wrong with each bad or missing argument, by parameter."""
        try:
            self._arguments.model_validate(arguments)
        except ValidationError as error:
            return {each["loc"][0]: each["msg"] for each in reversed(error.errors())}
        return {}

    def with_context(self, arguments: dict[str, Any], context: Mapping[str, Any]) -> dict[str, Any]:
        """Add the hidden arguments from `context`. It is a ToolError if the model gave one."""
        for name in arguments.keys() & self.hidden:
            raise ToolError(f"argument {name!r}: Extra inputs are not permitted")
        return arguments | {name: context[name] for name in self.hidden}

    def takes(self, arguments: dict[str, Any]) -> bool:
        """Whether a model's arguments are valid, apart from the hidden ones."""
        return self.mistakes(arguments).keys() <= set(self.hidden)

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Convert arguments to the function's types, or raise a ToolError on the first bad one."""
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise ToolError(f"argument {first['loc'][0]!r}: {first['msg']}") from None
        return {self._names[field]: value for field, value in checked}

    async def answer(
        self, call: Call, tool_context: ToolContext, environment: object = None
    ) -> str:
        """Run a model's call within the time limit, and record how long it took.

        Any failure of the function's own becomes a ToolError. An Outage passes through.
        """
        deadline, started = asyncio.timeout(tool_context.seconds), time.monotonic()
        outer = within_a_tool.set(True)
        try:
            async with deadline:
                arguments = self.with_context(call.arguments, tool_context.hidden)
                return await self._given(environment).run(arguments)
        except (Outage, Halt, ToolError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # `sys.exit` too, and a task of its own that was cancelled
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            late = f"no result within {tool_context.seconds:g} seconds"
            cause = late if deadline.expired() else f"{type(error).__name__}: {error}"
            raise ToolError(cause) from error
        finally:
            within_a_tool.reset(outer)
            call.seconds = time.monotonic() - started

    async def run(self, arguments: dict[str, Any]) -> str:
        """Check the arguments and call the function. A result that is not text becomes JSON."""
        return as_result(await called(self._function, self.check(arguments)))

    def _given(self, environment: object) -> Self:
        if not self.of_environment:
            return self
        tool = copy.copy(self)
        tool._function = partial(self._function, **dict.fromkeys(self.of_environment, environment))
        return tool


def check_context(tools: Sequence[Tool], context: Mapping[str, Any]) -> None:
    for tool in tools:
        for name in tool.hidden:
            if context.get(name) in (None, ""):
                raise ParlError(f"the tool {tool.name} needs {name!r} in the question's context")
            if mistake := tool.mistakes({name: context[name]}).get(name):
                raise ParlError(f"the context's {name!r} does not fit {tool.name}: {mistake}")


def fitted(result: str, limit: int) -> str:
    """Cut visibly, and without lone surrogates, which neither a tokenizer nor a trace takes."""
    kept = result[:limit].encode(errors="replace").decode()
    return f"{kept}… [cut: {len(result) - limit} more characters]" if result[limit:] else kept


def describe(error: Exception) -> str:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return fitted(text, MAX_ERROR_LENGTH)


def name_of(function: Callable[..., Any]) -> str:
    named = getattr(function, "func", function)
    return str(getattr(named, "__name__", type(named).__name__))


def _fields(function: Callable[..., Any]) -> tuple[dict[str, str], dict[str, Any], tuple[str, ...]]:
    """Fields go by aliases, because a parameter may be called `schema`, `json` or `_id`."""
    names: dict[str, str] = {}
    fields: dict[str, Any] = {}
    of_environment: list[str] = []
    bound = getattr(function, "keywords", {})  # a partial's, which may well hold a key
    for name, slot in inspect.signature(function, eval_str=True).parameters.items():
        if slot.kind is slot.POSITIONAL_ONLY:
            raise ValueError(f"its parameter {name!r} cannot be given by name")
        if get_origin(slot.annotation) is Annotated and _FROM_THE_TASK in get_args(slot.annotation):
            of_environment.append(name)
        elif slot.kind not in (slot.VAR_POSITIONAL, slot.VAR_KEYWORD) and name not in bound:
            field = f"field{len(names)}"
            names[field] = name
            kind = Any if slot.annotation is slot.empty else slot.annotation
            if isinstance(slot.default, FieldInfo):
                fields[field] = (Annotated[kind, slot.default], Field(alias=name))
            elif slot.default is slot.empty:
                fields[field] = (kind, Field(alias=name))
            else:
                fields[field] = (kind, Field(slot.default, alias=name))
    return names, fields, tuple(of_environment)


def _for_the_model(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles only repeat the names, and a default that is not a number may be a key."""
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
        if not isinstance(part.get("default", 0), int | float):
            del part["default"]
    return schema
