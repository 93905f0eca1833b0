"""A swarm as an OpenAI-compatible chat endpoint, on Starlette and Uvicorn."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from parl.episode import StopReason
from parl.errors import ParlError
from parl.rollout.answering import Answer
from parl.serving.guards import Refusal, check_caller, read_body
from parl.serving.protocol import ChatRequest, Reply, error_body
from parl.serving.swarm import Swarm
from parl.swarm.engine import Halt, Outage, OutOfMemory
from parl.swarm.threads import new_loop

_KEEP_ALIVE_SECONDS = 5
_DRAIN_SECONDS = 10
_FAREWELL_SECONDS = 5  # for telling the clients that are left
Asking = asyncio.Task[Answer]


def new_server(swarm: Swarm, name: str, key: str, most_questions: int) -> uvicorn.Server:
    """Questions are never logged."""
    service = _Service(swarm, name, key, most_questions)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with swarm:
            yield

    routes = [
        Route("/v1/chat/completions", service.complete, methods=["POST"]),
        Route("/v1/models", service.list_models),
        Route("/health", lambda request: JSONResponse({"status": "ok"})),
    ]
    app = Starlette(routes=routes, exception_handlers={Refusal: _refused}, lifespan=lifespan)
    patience = _DRAIN_SECONDS + _FAREWELL_SECONDS
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=patience, ws="none")
    return _Server(config, service)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: "_Service") -> None:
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


class _Service:
    def __init__(self, swarm: Swarm, name: str, key: str, most_questions: int) -> None:
        self._swarm, self._name, self._key = swarm, name, key
        self._most_questions = most_questions
        self._under_way: set[Asking] = set()
        self.is_stopping = False

    def give_up(self) -> None:
        for asking in self._under_way:
            asking.cancel()

    async def list_models(self, request: Request) -> Response:
        check_caller(request, self._key)
        model = {"id": self._name, "object": "model", "created": 0, "owned_by": "parl"}
        return JSONResponse({"object": "list", "data": [model]})

    async def complete(self, request: Request) -> Response:
        check_caller(request, self._key)
        chat, question = self._understood(await read_body(request))
        if not await asyncio.to_thread(self._swarm.has_room_for, question):
            raise _too_long()
        if self.is_stopping:
            raise _stopping()
        if len(self._under_way) >= self._most_questions:
            message = f"{self._most_questions} questions are under way; try again shortly"
            raise Refusal(429, message, "rate_limit_exceeded")
        asking = asyncio.create_task(
            self._swarm.ask(question, chat.metadata, temperature=chat.temperature, seed=chat.seed)
        )
        self._under_way.add(asking)
        asking.add_done_callback(self._under_way.discard)
        return _WhileConnected(asking, Reply(self._name), chat)

    def _understood(self, body: bytes) -> tuple[ChatRequest, str]:
        try:
            chat = ChatRequest.model_validate_json(body)
            self._swarm.check(question := chat.question(), chat.metadata)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][:3])) or "the request"
            raise Refusal(400, f"{place}: {first['msg']}", "invalid_request") from None
        except (ValueError, ParlError) as error:
            raise Refusal(400, str(error), "invalid_request") from None
        return chat, question


class _WhileConnected(Response):
    """Sends the answer, and cancels the question as soon as the client is gone."""

    def __init__(self, asking: Asking, reply: Reply, chat: ChatRequest) -> None:
        super().__init__()
        self._asking, self._reply, self._chat = asking, reply, chat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tasks = [asyncio.create_task(self._answer(scope, receive, send))]
        tasks.append(asyncio.create_task(_disconnect(receive)))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in (*tasks, self._asking):
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._chat.stream:
            headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
            stream = StreamingResponse(self._events(), 200, headers, "text/event-stream")
            await stream.stream_response(send)
            return
        try:
            response: Response = JSONResponse(self._reply.whole(await self._result()))
        except Refusal as refusal:
            response = await _refused(None, refusal)
        await response(scope, receive, send)

    async def _events(self) -> AsyncIterator[str]:
        """A turn is known to be the answer only once it has ended without a call."""
        yield _event(self._reply.first_chunk())
        while (await asyncio.wait([self._asking], timeout=_KEEP_ALIVE_SECONDS))[1]:
            yield ": working\n\n"
        options = self._chat.stream_options
        try:
            answer = await self._result()
            for chunk in self._reply.last_chunks(answer, bool(options and options.include_usage)):
                yield _event(chunk)
        except Refusal as refusal:
            yield _event(error_body(refusal.status, str(refusal), refusal.code))
        yield "data: [DONE]\n\n"

    async def _result(self) -> Answer:
        """The causes name the operator's addresses and tools, so only the log has them."""
        try:
            answer = await self._asking
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _stopping() from None
        except (Outage, ParlError) as error:
            logging.getLogger("parl").error("a question failed: %r", str(error))
            if isinstance(error, Halt) and not isinstance(error, OutOfMemory):
                raise Refusal(503, "the swarm has stopped spending", "insufficient_quota") from None
            raise Refusal(502, "a model or a tool failed", "upstream_error") from None
        if answer.stop_reason == StopReason.CONTEXT_FULL and not answer.transcript.turns:
            raise _too_long()
        return answer


def _too_long() -> Refusal:
    message = "the question is longer than the model's context length"
    return Refusal(400, message, "context_length_exceeded")


def _stopping() -> Refusal:
    return Refusal(503, "the server is shutting down; try again shortly", "shutting_down")


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _refused(request: Request | None, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    headers = {"retry-after": "1"} if refusal.status == 429 else None
    return JSONResponse(
        error_body(refusal.status, str(refusal), refusal.code), refusal.status, headers
    )


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
