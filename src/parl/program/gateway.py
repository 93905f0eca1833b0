"""The server on loopback at which each rollout's roles have their addresses.

It has a thread and a loop of its own, and so do the programs. On the engines' loop, each of the
many steps of a request would wait for a forward pass.
"""

import asyncio
import hmac
import logging
import os
import re
import secrets
import socket
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.request import getproxies

import psutil
import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from parl.program.recorder import Recorder
from parl.program.rollout import ROLE, Rollout
from parl.swarm.event_loop import loop_in_a_thread, on_loop
from parl.wire.chats import Chat
from parl.wire.guards import Refusal
from parl.wire.model_api import answered
from parl.wire.replies import Output

_HOST = "127.0.0.1"
_ROUTE = re.compile(rf"/(\w+)/({ROLE})/v1/(.*)")
_TICK_SECONDS = 0.02
_BLOCKED_SECONDS = 5


@dataclass
class Gateway:
    address: str
    loop: asyncio.AbstractEventLoop = field(default_factory=lambda: loop_in_a_thread("gateway"))
    programs: asyncio.AbstractEventLoop = field(
        default_factory=lambda: loop_in_a_thread("programs")
    )
    _open: dict[str, tuple[str, Recorder]] = field(default_factory=dict)
    _fanning_out: asyncio.Lock = field(default_factory=asyncio.Lock)

    def open(self, recorder: Recorder, environment: Any) -> Rollout:
        name, key = secrets.token_hex(8), f"parl-{secrets.token_hex(24)}"
        self._open[name] = key, recorder
        return Rollout(f"{self.address}/{name}", key, environment)

    def close(self, rollout: Rollout) -> None:
        del self._open[rollout.address.rpartition("/")[2]]

    async def tick(self, seconds: float = _TICK_SECONDS) -> bool:
        """A moment in which the programs have had their turn. False if one blocks their loop."""
        try:
            async with asyncio.timeout(_BLOCKED_SECONDS):
                await on_loop(self.programs, _a_few_iterations(seconds))
        except TimeoutError:
            _warn_once("a program blocks inside `async def`, which holds up every other rollout")
            return False
        return True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except Refusal as refusal:
            response = JSONResponse(refusal.body, refusal.status)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        if not (route := _ROUTE.fullmatch(request.scope["path"])):
            raise Refusal(404, "use the address that rollout.url(role) gives", "unknown_url")
        if route[1] not in self._open:
            _warn_once("a program sent a request after its rollout had ended")
            raise Refusal(410, "this rollout has ended", "rollout_ended")
        key, recorder = self._open[route[1]]
        given = request.headers.get("authorization", "").partition(" ")[2]
        if not hmac.compare_digest(given.encode(), key.encode()):
            raise Refusal(401, "the key is not this rollout's; use rollout.key", "invalid_api_key")
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"  # OpenAI's clients

        async def answer(chat: Chat) -> Output:
            output = await recorder.answer(route[2], chat, is_retry)
            # Fan-outs that all began at once would stall the programs past their clients' timeouts.
            if len(output.calls) > 1:
                async with self._fanning_out:
                    await self.tick(0)
            return output

        return await answered(request, route[3], answer)


@cache
def gateway() -> Gateway:
    """The process's one, which lasts as long as it does."""
    _allow_many_connections()
    if getproxies().keys() - {"no"}:  # or clients would send a proxy the keys and the prompts
        spared = ",".join(filter(None, [getproxies().get("no"), _HOST]))
        os.environ.update(no_proxy=spared, NO_PROXY=spared)
    listener = socket.create_server((_HOST, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    made = Gateway(f"http://{_HOST}:{listener.getsockname()[1]}")
    config = uvicorn.Config(
        made, interface="asgi3", lifespan="off", ws="none", backlog=4096,
        log_config=None, log_level="warning", timeout_keep_alive=60,
    )  # fmt: skip
    asyncio.run_coroutine_threadsafe(uvicorn.Server(config).serve([listener]), made.loop)
    return made


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("parl").warning(message)


async def _a_few_iterations(seconds: float) -> None:
    for _ in range(4):
        await asyncio.sleep(seconds / 4)


def _allow_many_connections() -> None:
    """Each worker's connection has both its ends in this process."""
    if os.name == "posix":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = 65_536 if psutil.LINUX else 10_240
        wanted = most if hard == resource.RLIM_INFINITY else min(hard, most)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
