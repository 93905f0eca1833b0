"""The tools of an MCP server, which is a command to start or a Streamable HTTP address."""

import asyncio
import json
import os
import shlex
import sys
from typing import Any

from parl.errors import ParlError
from parl.swarm.engine import Outage
from parl.swarm.event_loop import run_to_end
from parl.swarm.tools import Tool, ToolError

try:
    from mcp import Client, MCPError, StdioServerParameters, stdio_client
    from mcp.types import CONNECTION_CLOSED
except ImportError:
    raise ParlError(
        "tools from MCP servers need, in parl's checkout: pip install '.[mcp]'"
    ) from None

_CONNECT_SECONDS = 120.0
_connections: dict[str, "_Connection"] = {}


def mcp_tools(target: str) -> list[Tool]:
    """A process stays connected until it ends, and connects again after a loss."""
    connection = _connections.setdefault(target, _Connection(target))
    try:
        return [_McpTool(connection, listed) for listed in run_to_end(connection.list_tools())]
    except Exception as error:
        raise ParlError(f"cannot use the MCP server {target!r}: {_cause(error)}") from None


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

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        holder, client = self._connect()
        try:
            return await (await asyncio.shield(client)).call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise ToolError(error.message) from None
            if not holder.cancelling():
                holder.cancel()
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
            async with Client(self._transport()) as client:
                connected.set_result(client)
                await asyncio.Future()
        except Exception as error:
            if not connected.done():
                connected.set_exception(error)

    def _transport(self) -> Any:
        if self._target.startswith(("http://", "https://")):
            return self._target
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
        parts = [getattr(part, "text", f"[{part.type} left out]") for part in result.content]
        text = "\n".join(parts) or json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text)
        return text


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
