"""The tools of an MCP server, which is a command to start or a Streamable HTTP address."""

import asyncio
import json
import os
import shlex
import sys
from contextlib import AsyncExitStack
from typing import Any

import httpx2

from parl.errors import Outage, ParlError
from parl.swarm.event_loop import run_to_end
from parl.swarm.tools import Tool, ToolError

try:
    from mcp import Client, MCPError, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import CONNECTION_CLOSED, PARSE_ERROR
except ImportError:
    raise ParlError(
        "tools from MCP servers need, in parl's checkout: pip install '.[mcp]'"
    ) from None

_CONNECT_SECONDS = 120.0
# Our own JSON-RPC codes, for a call that HTTP turned away.
_UNAVAILABLE, _SESSION_LOST = -31001, -31002
_connections: dict[str, "_Connection"] = {}


def mcp_tools(target: str) -> list[Tool]:
    """A process stays connected until it ends, and connects again after a loss."""
    connection = _connections.setdefault(target, _Connection(target))
    try:
        return [_McpTool(connection, listed) for listed in run_to_end(connection.list_tools())]
    except Exception as error:
        raise ParlError(f"cannot use the MCP server {target!r}: {_cause(error)}") from None


class _Http(httpx2.AsyncClient):
    """The MCP client reports a failure of HTTP as it does a mistake in a call's arguments."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if request.method != "POST" or json.loads(request.content).get("method") != "tools/call":
            return response
        status, kind = response.status_code, response.headers.get("content-type", "")
        is_lost = status == 404 or (
            status == 400 and b"session" in (await response.aread()).lower()
        )
        if not (is_lost or status in (401, 403, 407, 408, 429) or status >= 500 or "html" in kind):
            return response
        await response.aclose()
        error = {"code": _SESSION_LOST if is_lost else _UNAVAILABLE, "message": f"HTTP {status}"}
        reply = {"jsonrpc": "2.0", "id": None, "error": error}
        return httpx2.Response(503, json=reply, request=request)


class _Connection:
    def __init__(self, target: str) -> None:
        self._target = target
        self._current: tuple[asyncio.Task[None], asyncio.Future[Client]] | None = None

    async def list_tools(self) -> list[Any]:
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await asyncio.shield(self._connect()[1])
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
        return tools

    async def call(self, name: str, arguments: dict[str, Any], again: bool = True) -> Any:
        """A server that has restarted never ran the call, so it is made once more."""
        (holder, connecting), client = self._connect(), None
        try:
            client = await asyncio.shield(connecting)
            return await client.call_tool(name, arguments)
        except Exception as error:
            code = error.code if client and isinstance(error, MCPError) else CONNECTION_CLOSED
            if code not in (CONNECTION_CLOSED, PARSE_ERROR, _UNAVAILABLE, _SESSION_LOST):
                raise ToolError(_cause(error)) from None
            if code != _UNAVAILABLE and not holder.cancelling():  # or other calls would be lost
                holder.cancel()
            if code == _SESSION_LOST and again:
                return await self.call(name, arguments, again=False)
            raise Outage(f"the MCP server {self._target!r} is down: {_cause(error)}") from None

    def _connect(self) -> tuple[asyncio.Task[None], asyncio.Future[Client]]:
        holder = self._current[0] if self._current else None
        is_here = holder and holder.get_loop() is asyncio.get_running_loop()
        if not (holder and is_here) or holder.done() or holder.cancelling():
            client = asyncio.get_running_loop().create_future()
            self._current = asyncio.create_task(self._hold(client)), client
        assert self._current
        return self._current

    async def _hold(self, connected: asyncio.Future[Client]) -> None:
        """The client must be entered and left by one task. The loop cancels it at exit."""
        try:
            async with AsyncExitStack() as stack:
                client = Client(await self._transport(stack))
                connected.set_result(await stack.enter_async_context(client))
                await asyncio.Future()
        except Exception as error:
            if not connected.done():
                connected.set_exception(error)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        if self._target.startswith(("http://", "https://")):
            http = await stack.enter_async_context(_Http(timeout=httpx2.Timeout(30, read=None)))
            return streamable_http_client(self._target, http_client=http)
        command, *arguments = shlex.split(self._target)
        # The whole environment, as from a shell: servers read their keys from it.
        server = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
        return stdio_client(server, sys.__stderr__ or sys.stderr)


class _McpTool(Tool):
    def __init__(self, connection: _Connection, listed: Any) -> None:
        self.name = listed.name
        self.description = " ".join((listed.description or "").split())
        self.schema = listed.input_schema
        self._connection = connection

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The server checks them itself."""
        return arguments

    def mistakes(self, arguments: dict[str, Any]) -> dict[Any, str]:
        return {}

    async def run(self, arguments: dict[str, Any]) -> str:
        result = await self._connection.call(self.name, arguments)
        text = "\n".join(map(_text_of, result.content))
        text = text or json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text)
        return text


def _text_of(part: Any) -> str:
    if part.type == "resource_link":
        return f"{part.name}: {part.uri}"
    return getattr(getattr(part, "resource", part), "text", f"[{part.type} left out]")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
