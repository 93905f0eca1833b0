"""Replies that last as long as their question: it is cancelled as soon as the client is gone."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from parl.serving.service import Asking
from parl.wire.guards import disconnect

_KEEP_ALIVE_SECONDS = 5


class WhileConnected(Response):
    """Sends a stream of events, or one response once there is one."""

    def __init__(self, asking: Asking, reply: AsyncIterator[str] | Awaitable[Response]) -> None:
        super().__init__()
        self._asking, self._reply = asking, reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tasks = [asyncio.create_task(self._answer(scope, receive, send))]
        tasks.append(asyncio.create_task(disconnect(receive)))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in (*tasks, self._asking.task):
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if isinstance(self._reply, Awaitable):
            await (await self._reply)(scope, receive, send)
            return
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        stream = StreamingResponse(self._reply, 200, headers, "text/event-stream")
        await stream.stream_response(send)


async def news_of(asking: Asking, every: float) -> AsyncIterator[dict[str, int]]:
    """Its progress until it ends: whenever that has changed, and now and then so that a proxy
    keeps the connection."""
    sent, sent_at = None, time.monotonic()
    while (await asyncio.wait([asking.task], timeout=every))[1]:
        progress = asking.progress
        if progress != sent or time.monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
            sent, sent_at = progress, time.monotonic()
            yield progress
