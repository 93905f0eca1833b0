"""A swarm as an OpenAI-compatible chat endpoint and a page, on Starlette and Uvicorn."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from parl.errors import ParlError
from parl.serving.guards import Refusal, check_caller, parsed, read_body
from parl.serving.page import Page
from parl.serving.protocol import ChatRequest, Reply, error_body
from parl.serving.service import Asking, Service
from parl.serving.streaming import WhileConnected, event, news_of
from parl.serving.swarm import Swarm
from parl.swarm.threads import new_loop

_PROGRESS_SECONDS = 0.5
_DRAIN_SECONDS = 10
_FAREWELL_SECONDS = 5  # for telling the clients that are left


def new_server(
    swarm: Swarm, name: str, key: str, most_questions: int, traces: Path | None = None
) -> uvicorn.Server:
    """With the MCP library installed, it offers the swarm as a tool too."""
    service, tool = Service(swarm, most_questions, traces), None
    chat, page = _Chat(service, name, key), Page(service, name, key)
    routes = [
        Route("/", page.show),
        Route("/ask", page.ask, methods=["GET", "POST"]),
        Route("/v1/chat/completions", chat.complete, methods=["POST"]),
        Route("/v1/models", chat.list_models),
        Route("/metrics", chat.metrics),
        Route("/health", lambda request: JSONResponse({"status": "ok"})),
    ]
    if find_spec("mcp"):
        from parl.serving.mcp_server import ROUTE, mcp_app

        routes.append(Route(ROUTE, _Guarded(tool := mcp_app(service, name), key), methods=["POST"]))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with swarm, AsyncExitStack() as stack:
            if tool:
                await stack.enter_async_context(tool.router.lifespan_context(tool))
            yield

    watching = Middleware(service.monitor.watching, routes={route.path for route in routes})
    app = Starlette(
        routes=routes,
        middleware=[watching],
        exception_handlers={Refusal: _refused},
        lifespan=lifespan,
    )
    patience = _DRAIN_SECONDS + _FAREWELL_SECONDS
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=patience, ws="none")
    return _Server(config, service)


@dataclass(frozen=True)
class _Guarded:
    app: ASGIApp
    key: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        check_caller(Request(scope), self.key)
        await self.app(scope, receive, send)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(self.serve(sockets))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Uvicorn would cancel the requests themselves, which then get no reply in JSON."""
        self._service.is_stopping = True
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._service.give_up)
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ParlError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


class _Chat:
    def __init__(self, service: Service, name: str, key: str) -> None:
        self._service, self._name, self._key = service, name, key

    async def metrics(self, request: Request) -> Response:
        check_caller(request, self._key)
        figures = generate_latest(self._service.monitor.registry)
        return Response(figures, headers={"content-type": CONTENT_TYPE_LATEST})

    async def list_models(self, request: Request) -> Response:
        check_caller(request, self._key)
        model = {"id": self._name, "object": "model", "created": 0, "owned_by": "parl"}
        return JSONResponse({"object": "list", "data": [model]})

    async def complete(self, request: Request) -> Response:
        check_caller(request, self._key)
        chat, question = self._understood(await read_body(request))
        form = chat.response_format
        reply = Reply(self._name, is_json=bool(form and form.type == "json_object"))
        options = {"temperature": chat.temperature, "seed": chat.seed}
        is_stored = chat.store is not False
        asking = await self._service.start(reply.id, question, chat.metadata, is_stored, **options)
        if chat.stream:
            return WhileConnected(asking, _chunks(asking, reply, chat))
        return WhileConnected(asking, _whole(asking, reply))

    def _understood(self, body: bytes) -> tuple[ChatRequest, str]:
        try:
            chat = parsed(ChatRequest, body)
            question = chat.question()
        except ValueError as error:
            raise Refusal(400, str(error), "invalid_request") from None
        return chat, question


async def _whole(asking: Asking, reply: Reply) -> Response:
    try:
        return JSONResponse(reply.whole(await asking.result()))
    except Refusal as refusal:
        return await _refused(None, refusal)


async def _chunks(asking: Asking, reply: Reply, chat: ChatRequest) -> AsyncIterator[str]:
    """A turn is known to be the answer only once it has ended without a call."""
    yield event(reply.first_chunk())
    async for progress in news_of(asking, _PROGRESS_SECONDS):
        yield event(reply.progress_chunk(progress))
    options = chat.stream_options
    try:
        answer = await asking.result()
        for chunk in reply.last_chunks(answer, bool(options and options.include_usage)):
            yield event(chunk)
    except Refusal as refusal:
        yield event(error_body(refusal.status, str(refusal), refusal.code))
    yield "data: [DONE]\n\n"


async def _refused(request: Request | None, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    headers = {"retry-after": "1"} if refusal.status == 429 else None
    return JSONResponse(
        error_body(refusal.status, str(refusal), refusal.code), refusal.status, headers
    )
