"""What a request may hold, and how one is refused."""

import asyncio
import ipaddress
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

MAX_REQUEST_BYTES = 1 << 20
_BODY_SECONDS = 30
_Form = TypeVar("_Form", bound=BaseModel)


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code}}


def too_long() -> Refusal:
    message = "this is longer than the model's maximum context length"
    return Refusal(400, message, "context_length_exceeded")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def read_body(request: Request, most: int = MAX_REQUEST_BYTES) -> bytes:
    too_large = Refusal(413, f"a request may have {most:,} bytes", "request_too_large")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "the request did not arrive whole", "request_timeout") from None
    return bytes(body)


async def disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def parsed(form: type[_Form], body: bytes) -> _Form:
    try:
        return form.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3])) or "the request"
        reason = first["msg"].removeprefix("Value error, ")
        raise Refusal(400, f"{place}: {reason}", "invalid_request") from None
