"""An OpenEnv server as a task's environment, with one WebSocket session for each episode.

This speaks its protocol and does not import `openenv`, which needs an older `mcp` than ours.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from parl.errors import Outage, ParlError
from parl.swarm.tools import Environment, Tool, ToolError
from parl.tasks.family import Task

_MOST_BYTES = 16 << 20
_SCHEMA_SECONDS = 30.0
# A server holds only so many sessions, by default one. The other episodes queue for it.
_QUEUE_SECONDS, _RETRY_SECONDS = 600.0, 0.1
_OF_THE_ACTION = ("VALIDATION_ERROR", "EXECUTION_ERROR")


class _AtCapacity(Outage):
    pass


class Session:
    """What a score function gets as its `environment`."""

    def __init__(self, socket: ClientConnection) -> None:
        self.observation: Any = None
        self.rewards: list[float] = []
        self.done = False
        self._socket, self._in_turn = socket, asyncio.Lock()
        self._unread = 0

    async def state(self) -> Any:
        return await self.send("state")

    async def send(self, kind: str, **fields: Any) -> Any:
        """`kind` is "reset", "step" or "state"."""
        async with self._in_turn:
            while self._unread:  # the reply to a call that was cancelled
                await self._receive()
            self._unread += 1
            with suppress(ConnectionClosed):  # the reason may be waiting to be read
                await self._socket.send(json.dumps({"type": kind, **fields}))
            reply = await self._receive()
        data = reply.get("data", {})
        if reply.get("type") != "error":
            return data
        code = data.get("code")
        message = f"{data.get('message')} {data.get('errors') or ''}".strip()
        if code == "CAPACITY_REACHED":
            raise _AtCapacity(f"the OpenEnv server is full: {message}")
        raise ToolError(message) if code in _OF_THE_ACTION else Outage(f"OpenEnv: {message}")

    async def _receive(self) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = json.loads(await self._socket.recv())
        except ConnectionClosed as error:
            raise Outage(f"the OpenEnv server closed the session: {error}") from None
        self._unread -= 1
        if reply.get("type") == "observation":
            data = reply["data"]
            self.observation, self.done = data.get("observation"), bool(data.get("done"))
            self.rewards += [float(data["reward"])] if data.get("reward") is not None else []
        return reply


class OpenEnvServer:
    def __init__(self, url: str) -> None:
        self._url = url

    def tools(self) -> list[Tool]:
        try:
            reply = httpx2.get(f"{self._url}/schema", timeout=_SCHEMA_SECONDS, trust_env=False)
            action = reply.raise_for_status().json()["action"]
            action["properties"].pop("metadata", None)  # which every action has, and none needs
        except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
            raise ParlError(f"{self._url} does not answer as an OpenEnv server: {error}") from None
        acting = Tool(step)
        shared = {"$defs": action.pop("$defs")} if "$defs" in action else {}
        acting.schema = acting.schema | shared | {"properties": {"action": action}}
        return [Tool(observe), acting]

    @asynccontextmanager
    async def session(self, task: Task) -> AsyncIterator[Session]:
        """The task's column `reset` has the arguments of the environment's `reset`."""
        arguments = task.fields.get("reset") or {}
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        address, end = f"ws{self._url.removeprefix('http')}/ws", time.monotonic() + _QUEUE_SECONDS
        while True:
            async with connect(address, max_size=_MOST_BYTES, proxy=None) as socket:
                session = Session(socket)
                try:
                    await session.send("reset", data=arguments)
                except _AtCapacity:
                    if time.monotonic() > end:
                        raise
                else:
                    yield session
                    return
            await asyncio.sleep(_RETRY_SECONDS)


async def observe(session: Environment[Session]) -> Any:
    """What the environment shows now."""
    return {"observation": session.observation, "done": session.done}


async def step(action: dict[str, Any], session: Environment[Session]) -> Any:
    """Act in the environment, and see what follows."""
    if session.done:
        raise ToolError("the environment has ended; give your answer")
    await session.send("step", data=action)
    return await observe(session)


def total_reward(task: Task, response: str, environment: Session) -> float:
    """The sum of the environment's rewards, held between 0 and 1."""
    return min(max(sum(environment.rewards), 0.0), 1.0)
