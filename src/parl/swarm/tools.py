"""Plain typed functions as tools."""

import asyncio
import inspect
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model


class ToolError(Exception):
    """A call that cannot be served. The model reads the message as it stands."""


class Tool:
    """A function that a model may call. Its signature and docstring are what the model is told."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        self.description = " ".join((inspect.getdoc(function) or "").split())
        self._function = function
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints.get(name, Any), ... if slot.default is slot.empty else slot.default)
            for name, slot in inspect.signature(function).parameters.items()
        }
        self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
        self.schema = self._arguments.model_json_schema()

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function's types, or a ToolError that names the first bad one."""
        try:
            return dict(self._arguments.model_validate(arguments))
        except ValidationError as error:
            first = error.errors()[0]
            raise ToolError(f"argument {first['loc'][0]!r}: {first['msg']}") from None

    async def run(self, arguments: dict[str, Any]) -> str:
        checked = self.check(arguments)
        if inspect.iscoroutinefunction(self._function):
            value = await self._function(**checked)
        else:
            value = await _in_thread(lambda: self._function(**checked))
        if isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, default=str)


async def _in_thread(work: Callable[[], Any]) -> Any:
    """Unlike `asyncio.to_thread`, work that never returns blocks neither a pool nor the exit."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
