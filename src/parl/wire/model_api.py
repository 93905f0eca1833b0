"""One HTTP request for a model's turn, from its body to its reply."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from parl.wire.chats import Chat
from parl.wire.guards import Refusal, disconnect, parsed, read_body
from parl.wire.replies import Output
from parl.wire.requests import ResponsesTurnRequest, TurnRequest

FORMS: dict[str, type[TurnRequest]] = {
    "chat/completions": TurnRequest,
    "responses": ResponsesTurnRequest,
}
_MOST_BYTES = 16 << 20


async def answered(
    request: Request, route: str, answer: Callable[[Chat], Awaitable[Output]]
) -> Response:
    """`answer` is cancelled if the client leaves. A stream comes all at once, since a turn's text
    and calls can be told apart only when it has ended."""
    if route not in FORMS:
        message = "this address takes POST /chat/completions and POST /responses"
        raise Refusal(404, message, "unknown_url")
    asked = parsed(FORMS[route], await read_body(request, _MOST_BYTES))
    work = asyncio.ensure_future(answer(Chat.of(asked)))
    gone = asyncio.create_task(disconnect(request.receive))
    gone.add_done_callback(lambda _: work.cancel())
    try:
        await asyncio.wait([work])
    finally:
        gone.cancel()
    if work.cancelled():
        raise Refusal(410, "the request was cancelled", "cancelled")
    output, reply = work.result(), asked.reply()
    if not asked.stream:
        return JSONResponse(reply.whole(output))
    events = "".join([reply.first_event(), *reply.last_events(output)])
    return Response(events, media_type="text/event-stream")
