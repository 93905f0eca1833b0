"""The page for asking, and the one route that it calls.

It shows a caller no system prompt, no error's cause and no tool's result but a cell's source.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from parl.ask.answering import Answer
from parl.ask.results import Result
from parl.episode import Transcript
from parl.report.answers import written_answer
from parl.report.document import document
from parl.report.timelines import cut, timeline
from parl.serving.service import Asking, Service
from parl.serving.streaming import WhileConnected, news_of
from parl.swarm.unfinished import finished_rows
from parl.tasks.scoring.markdown import cells_of
from parl.wire.guards import Refusal, parsed, read_body
from parl.wire.replies import event

_REFRESH_SECONDS = 0.2
# No other site may frame it, and so trick a user into asking.
_HEADERS = {"content-security-policy": "frame-ancestors 'none'", "cache-control": "no-cache"}


class _Question(BaseModel, extra="forbid"):
    question: str
    context: dict[str, str] = {}


class Page:
    def __init__(self, service: Service, name: str) -> None:
        self._service, self._name, self._callers = service, name, service.callers
        about = {"needsKey": self._callers.have_keys}
        self._html = document("Ask the swarm", ["ask.js"], about, connects=True)

    async def show(self, request: Request) -> Response:
        """A browser cannot send a key with this request, so the page itself tells nothing."""
        if not self._callers.have_keys:
            self._callers.of(request)
        return HTMLResponse(self._html, headers=_HEADERS)

    async def ask(self, request: Request) -> Response:
        caller = self._callers.of(request, own_page=True)
        if request.method != "POST":
            return JSONResponse({"name": self._name, "context": caller.open_names})
        asked = parsed(_Question, await read_body(request))
        asking = await self._service.start(
            f"page-{uuid.uuid4().hex}", asked.question, caller.context(asked.context)
        )
        return WhileConnected(asking, _events(asking))


async def _events(asking: Asking) -> AsyncIterator[str]:
    async for _ in news_of(asking, _REFRESH_SECONDS):
        if asking.transcript:
            yield event(_so_far(asking.transcript, asking))
    try:
        answer = await asking.result()
    except Refusal as refusal:
        yield event(refusal.body)
    else:
        yield event(_so_far(answer.transcript, asking) | await asyncio.to_thread(_final, answer))


def _so_far(top: Transcript, asking: Asking) -> dict[str, Any]:
    rows = [cells_of(cut(line)) for line in finished_rows(top).splitlines()]
    lanes = timeline(top, with_conversations=False)
    return {"seconds": time.monotonic() - asking.started, "lanes": lanes, "rows": rows}


def _final(answer: Answer) -> dict[str, Any]:
    return {
        "stop": answer.stop_reason,
        "text": answer.text,
        "missing": answer.missing,
        "answer": written_answer(answer.transcript),
        "checksSupport": answer.has_corpus,
        "csv": Result.of(answer).encoded(".csv").decode(),
    }
