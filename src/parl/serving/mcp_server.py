"""The swarm as an MCP tool, over standard streams or HTTP."""

import asyncio
import signal
import uuid
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from sse_starlette.sse import AppStatus
from starlette.applications import Starlette

from parl.serving.protocol import as_json
from parl.serving.service import Service
from parl.serving.streaming import news_of
from parl.wire.guards import MAX_REQUEST_BYTES, Refusal

ROUTE = "/mcp"
_PROGRESS_SECONDS = 1
_FAREWELL_SECONDS = 0.5  # in which the library writes the last results


def new_mcp_server(service: Service, name: str) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(name, log_level="WARNING")

    @server.tool()
    async def ask(
        question: str, request: Context[Any, Any], context: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Look up facts about many things at once. Name every thing and the facts that you want,
        as in "Make a table of the city for each supplier: Acme, Borealis, Corvo." The reply has a
        table, and each cell's source. Do not rely on a cell whose support is `unsupported` or
        `other_subject`. Leave `context` out unless an error asks for it."""
        try:
            over_http = request.request_context.request
            caller = service.callers.of(over_http) if over_http else service.callers.all[0]
            name = f"mcp-{uuid.uuid4().hex}"
            asking = await service.start(name, question, caller.context(context))
            try:
                reported = 0
                async for progress in news_of(asking, _PROGRESS_SECONDS):
                    if (steps := progress["steps"]) > reported:  # progress must rise
                        await request.report_progress(reported := steps)
                return as_json(await asking.result())
            finally:
                asking.task.cancel()
        except Refusal as refusal:
            raise ToolError(str(refusal)) from None

    return server


def mcp_app(service: Service, name: str) -> Starlette:
    """It checks no caller: the server that mounts it does."""
    # Or its streams would end at SIGTERM itself, before the results that they wait for.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    return new_mcp_server(service, name).streamable_http_app(
        streamable_http_path=ROUTE,
        stateless_http=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )


async def serve_streams(service: Service, name: str) -> None:
    loop = asyncio.get_running_loop()

    async def end() -> None:
        """Standard input is read in a thread that cannot be cancelled, so the signal ends us."""
        service.stop()
        await service.drained()
        await asyncio.sleep(_FAREWELL_SECONDS)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    # Windows has no `add_signal_handler`.
    signal.signal(signal.SIGTERM, lambda *_: asyncio.run_coroutine_threadsafe(end(), loop))
    async with service.swarm:
        await new_mcp_server(service, name).run_stdio_async()
