"""A user's function in place of a chat server: `endpoint = "python:file.py:function"`."""

import asyncio
import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from pydantic_core import to_jsonable_python

from parl.engines.http.client import Hooks, Refused
from parl.swarm.engine import Halt, Outage
from parl.swarm.threads import in_thread

_MAX_QUOTED = 300


class FunctionClient:
    """Calls the function with the fields of a chat completion request as its keywords.

    It stands in for `HttpClient`, so such an engine can play every role that an endpoint can.
    """

    def __init__(self, name: str, function: Callable[..., Any], concurrency: int, seconds: float):
        self.url = name
        self._function, self._seconds = function, seconds
        self._room = asyncio.Semaphore(concurrency)

    async def post(
        self,
        route: str,
        body: dict[str, Any] | None,
        expect_json: bool = True,
        hooks: Hooks | None = None,
        retries: int | None = None,
    ) -> Any:
        if route != "/chat/completions" or body is None:
            raise Outage(f"{self.url} gives chat completions only")
        async with self._room:
            if hooks:
                await hooks.at_its_turn()
            deadline = asyncio.timeout(self._seconds)
            try:
                async with deadline:
                    answer = to_jsonable_python(await self._call(deepcopy(body)), fallback=str)
            except (Outage, Halt):
                raise
            except Exception as error:
                if deadline.expired():
                    raise Outage(f"{self.url} gave no reply in {self._seconds:g} seconds") from None
                # As with a server, the message may say that the context is full.
                cause = self.quote(f"{type(error).__name__}: {error}")
                raise Refused(f"{self.url} failed: {cause}", cause) from error
        if hooks and (problem := await hooks.problem_of(answer)):
            raise Outage(f"{self.url} {problem}")
        return answer

    def quote(self, reply: Any) -> str:
        return " ".join(str(reply).split())[:_MAX_QUOTED]

    async def _call(self, request: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**request)
        reply = await in_thread(lambda: self._function(**request))
        return await reply if inspect.isawaitable(reply) else reply
