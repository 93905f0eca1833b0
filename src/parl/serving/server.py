"""A swarm as an OpenAI-compatible endpoint and a page, on Starlette and Uvicorn."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from parl.ask.answering import Answer
from parl.errors import ParlError
from parl.serving.callers import Callers
from parl.serving.chat_model import ChatModel
from parl.serving.page.routes import Page
from parl.serving.protocol import ChatRequest, ResponseRequest
from parl.serving.service import DRAIN_SECONDS, Asking, Service
from parl.serving.streaming import WhileConnected, news_of
from parl.serving.swarm import Swarm
from parl.swarm.threads import new_loop
from parl.wire.guards import Refusal, parsed, read_body
from parl.wire.replies import Output, Reply

_PROGRESS_SECONDS = 0.5
_FAREWELL_SECONDS = 5  # for telling the clients that are left


def new_server(
    swarm: Swarm, name: str, callers: Callers, most_questions: int, traces: Path | None = None
) -> uvicorn.Server:
    """With the MCP library installed, it offers the swarm as a tool too."""
    service, tool = Service(swarm, callers, most_questions, traces), None
    api = _Api(service, name)
    routes = [
        Route("/v1/models", api.list_models),
        Route("/v1/models/{model:path}", api.show_model),
        Route("/metrics", api.metrics),
        Route("/health", api.health),
    ]
    if swarm.is_a_programs:
        routes += ChatModel(swarm, callers, most_questions).routes
    else:
        routes += [
            *Page(service, name).routes,
            Route("/v1/chat/completions", partial(api.answer, ChatRequest), methods=["POST"]),
            Route("/v1/responses", partial(api.answer, ResponseRequest), methods=["POST"]),
        ]
    if find_spec("mcp") and not swarm.is_a_programs:
        from parl.serving.mcp_server import ROUTE, mcp_app

        tool = mcp_app(service, name)
        routes.append(Route(ROUTE, _Guarded(tool, callers), methods=["POST"]))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with swarm, AsyncExitStack() as stack:
            if tool:
                await stack.enter_async_context(tool.router.lifespan_context(tool))
            yield

    app = Starlette(
        routes=routes,
        middleware=[Middleware(service.monitor.watching)],
        exception_handlers={Refusal: _refused, HTTPException: _no_such_route},
        lifespan=lifespan,
    )
    patience = DRAIN_SECONDS + _FAREWELL_SECONDS
    config = uvicorn.Config(
        app, log_config=None, log_level="warning", timeout_graceful_shutdown=patience, ws="none"
    )
    return _Server(config, service)


@dataclass(frozen=True)
class _Guarded:
    app: ASGIApp
    callers: Callers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.callers.of(Request(scope))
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
        self._service.stop()
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ParlError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


class _Api:
    def __init__(self, service: Service, name: str) -> None:
        self._service, self._name = service, name
        self._model = {"id": name, "object": "model", "created": 0, "owned_by": "parl"}

    async def health(self, request: Request) -> Response:
        report = self._service.health_report()
        return JSONResponse(report, 503 if report["status"] == "unavailable" else 200)

    async def metrics(self, request: Request) -> Response:
        self._service.callers.of(request)
        figures = generate_latest(self._service.monitor.registry)
        return Response(figures, headers={"content-type": CONTENT_TYPE_LATEST})

    async def list_models(self, request: Request) -> Response:
        self._service.callers.of(request)
        return JSONResponse({"object": "list", "data": [self._model]})

    async def show_model(self, request: Request) -> Response:
        if not (name := request.path_params["model"]):
            return await self.list_models(request)
        self._service.callers.of(request)
        if name != self._name:
            raise Refusal(404, f"the only model here is {self._name!r}", "model_not_found")
        return JSONResponse(self._model)

    async def answer(self, form: type[ChatRequest | ResponseRequest], request: Request) -> Response:
        caller = self._service.callers.of(request)
        asked: ChatRequest | ResponseRequest = parsed(form, await read_body(request))
        reply, context = asked.reply(self._name), caller.context(asked.metadata)
        options = {"temperature": asked.temperature, "seed": asked.seed}
        asking = await self._service.start(
            reply.id, asked.question(), context, asked.store is not False, **options
        )
        send = _events if asked.stream else _whole
        return WhileConnected(asking, send(asking, reply, asked.output))


async def _whole(asking: Asking, reply: Reply, output: Callable[[Answer], Output]) -> Response:
    return JSONResponse(reply.whole(output(await asking.result())))


async def _events(
    asking: Asking, reply: Reply, output: Callable[[Answer], Output]
) -> AsyncIterator[str]:
    """A turn is known to be the answer only once it has ended without a call."""
    yield reply.first_event()
    async for progress in news_of(asking, _PROGRESS_SECONDS):
        yield reply.progress_event(progress)
    try:
        events = reply.last_events(output(await asking.result()))
    except Refusal as refusal:
        events = reply.error_events(refusal)
    for event in events:
        yield event


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = "this server takes POST /v1/chat/completions, POST /v1/responses and GET /v1/models"
    body = Refusal(error.status_code, message, "unknown_url").body
    return JSONResponse(body, error.status_code, error.headers)


async def _refused(request: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    headers = {"retry-after": "1"} if refusal.status == 429 else None
    return JSONResponse(refusal.body, refusal.status, headers)
