"""The models that were trained inside a program, as plain chat models with tool calls."""

import logging
import secrets
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from parl.errors import Halt, Outage
from parl.serving.callers import Callers
from parl.serving.swarm import Swarm
from parl.swarm.causes import Cause
from parl.swarm.engine import ContextFull
from parl.wire.chats import Chat
from parl.wire.guards import Refusal, too_long
from parl.wire.model_api import answered
from parl.wire.replies import Output


class ChatModel:
    """The lead is at /v1, and each role at /ROLE/v1."""

    def __init__(self, swarm: Swarm, callers: Callers, most_requests: int) -> None:
        self._swarm, self._callers, self._room = swarm, callers, most_requests
        paths = "/v1/{route:path}", "/{role}/v1/{route:path}"
        self.routes = [Route(path, self._respond, methods=["POST"]) for path in paths]

    async def _respond(self, request: Request) -> Response:
        self._callers.of(request)
        if not self._room:
            raise Refusal(429, "too many requests are under way", "rate_limit_exceeded")
        role, route = request.path_params.get("role"), request.path_params["route"]
        self._room -= 1
        try:
            return await answered(request, route, partial(self._answer, role))
        finally:
            self._room += 1

    async def _answer(self, name: str | None, chat: Chat) -> Output:
        role, most = self._swarm.role_of(name)
        asked = chat.request
        temperature = role.temperature if asked.temperature is None else asked.temperature
        seed = secrets.randbits(63) if asked.seed is None else asked.seed
        sampling = chat.sampling(asked.max_tokens or most, temperature, seed)
        try:
            return chat.output(
                await role.engine.next_turn(chat.transcript(""), chat.tools, sampling)
            )
        except ContextFull:
            raise too_long() from None
        except (Outage, Halt) as error:  # whose message may name the operator's addresses
            logging.getLogger("parl").warning("a model failed: %s", Cause.of(error).loggable)
            raise Refusal(503, "the model cannot answer", "unavailable") from None
