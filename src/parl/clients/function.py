"""A user's function in place of a chat server: `endpoint = "python:file.py:function"`."""

import asyncio
import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from pydantic_core import to_jsonable_python

from parl.clients.client import Hooks, Refused
from parl.clients.room import Room
from parl.errors import Halt, Outage
from parl.swarm.causes import Cause
from parl.swarm.threads import called

_MAX_QUOTED = 300


class FunctionClient:
    """Calls the function with the fields of a chat completion request as its keywords.

    It stands in for `HttpClient`, so such an engine can play every role that an endpoint can.
    """

    def __init__(self, name: str, function: Callable[..., Any], concurrency: int, seconds: float):
        self.url = name
        self._function, self._seconds = function, seconds
        self.room = Room(concurrency)
        self.locked_out_at: float | None = None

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
        async with self.room.share, self.room.place():
            if hooks:
                await hooks.at_its_turn()
            deadline, sent = asyncio.timeout(self._seconds), time.monotonic()
            try:
                async with deadline:
                    reply = await called(self._function, deepcopy(body))
                answer = to_jsonable_python(reply, fallback=str)
            except (Outage, Halt):
                raise
            except Exception as error:
                if deadline.expired():
                    late = Cause(f"{self.url} gave no reply in {self._seconds:g} seconds")
                    raise Outage(late) from None
                # As with a server, the message may say that the context is full.
                detail = self.quote(f"{type(error).__name__}: {error}")
                cause = Cause(detail, Cause.of(error).loggable)
                raise Refused(cause.within(f"{self.url} failed: {{}}"), detail) from error
            self.room.note_reply(time.monotonic() - sent)
        if hooks and (problem := await hooks.problem_of(answer)):
            raise Outage(problem.within(f"{self.url} {{}}"))
        return answer

    def quote(self, reply: Any) -> str:
        return " ".join(str(reply).split())[:_MAX_QUOTED]
