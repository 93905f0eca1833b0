"""The page, and the routes that only it calls.

The server keeps no table. Each lives in its user's browser, which sends what a route needs of it.
"""

import asyncio
import os
import shlex
import subprocess
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, Field, PositiveInt, StringConstraints, model_validator
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from parl.ask.fill.parts import Part
from parl.cells import LEAST_EXAMPLES, Cell, ColumnType, FilledTable, Source
from parl.errors import ParlError
from parl.report.document import document
from parl.serving.callers import Caller
from parl.serving.page import documents, downloads
from parl.serving.page.updates import events
from parl.serving.service import Service
from parl.serving.streaming import WhileConnected
from parl.spending.cache import key_of
from parl.tables.collection import Collection
from parl.tables.computing import computed
from parl.tables.plan import MOST_COLUMNS, Comparison, Job, Plan
from parl.tables.tool import CHECKED
from parl.wire.guards import MAX_REQUEST_BYTES, Refusal, parsed, read_body

_SCRIPTS = "server store checks table runs widgets grid viewer panels agents view start"
_FILES = ["grid.css", *(f"{name}.js" for name in _SCRIPTS.split())]
_ASSETS = [Path(__file__).with_name("assets") / name for name in _FILES]
# No other site may frame it, and so trick a user into asking.
_HEADERS = {"content-security-policy": "frame-ancestors 'none'", "cache-control": "no-cache"}
_ROWS_AT_ONCE, _PICTURES_AT_ONCE = 32, 2
_MOST_CHECKS_BYTES, _MOST_TABLE_BYTES = 32 << 20, 256 << 20
_Form = TypeVar("_Form", bound=BaseModel)


class _Question(BaseModel):
    question: Annotated[str, Field(max_length=MAX_REQUEST_BYTES)]
    context: dict[str, str] = {}
    checked: list[Cell] = []


class _Column(BaseModel):
    key: str
    heading: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    rows: Annotated[list[str], Field(min_length=1, max_length=_ROWS_AT_ONCE)]
    context: dict[str, str] = {}


class _Passage(BaseModel):
    source: Source
    span: tuple[int, int] | None = None
    start: int | None = None


class _PdfPage(_Passage):
    page: PositiveInt


class _Table(BaseModel):
    table: FilledTable

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        table = self.table
        if [*map(len, table.rows)] != [len(table.columns)] * len(table.names):
            raise ValueError("each row needs a name, and a cell for each column")
        return self


class _Download(_Table):
    format: downloads.Format


class _Arrangement(_Table):
    jobs: Annotated[list[Job], Field(max_length=MOST_COLUMNS)]  # for the first columns


class Page:
    def __init__(self, service: Service, name: str) -> None:
        self._service, self._name, self._callers = service, name, service.callers
        limits = {"rowsAtOnce": _ROWS_AT_ONCE, "mostColumns": MOST_COLUMNS}
        choices = {"types": get_args(ColumnType), "comparisons": get_args(Comparison)}
        data = {"needsKey": self._callers.have_keys, "leastExamples": LEAST_EXAMPLES, **limits}
        self._html = document("parl", _ASSETS, data | choices, connects=True)
        self._pictures = asyncio.Semaphore(_PICTURES_AT_ONCE)
        handlers = self.about, self.documents, self.ask, self.column, self.passages, self.picture
        self.routes = [Route("/", self.show)] + [
            Route(f"/page/{handle.__name__}", partial(self._guarded, handle), methods=["POST"])
            for handle in (*handlers, self.arrange, self.download)
        ]

    async def show(self, request: Request) -> Response:
        """A browser cannot send a key with this request, so the page itself tells nothing."""
        if not self._callers.have_keys:
            self._callers.of(request)
        return HTMLResponse(self._html, headers=_HEADERS)

    async def about(self, request: Request, caller: Caller) -> Response:
        """A browser keeps its tables by `owner`: one for each key's name and corpus."""
        corpus = (collection := self._service.swarm.documents) and collection.path.resolve()
        about = {
            "name": self._name,
            "context": caller.open_names,
            "owner": key_of(caller.variable, caller.fixed, str(corpus or self._name))[:32],
            # Only this machine's own user is told where the documents lie.
            "corpus": corpus and _quoted(corpus.name if caller.key else str(corpus)),
        }
        return JSONResponse(about)

    async def documents(self, request: Request, caller: Caller) -> Response:
        await (collection := self._collection()).latest()
        return JSONResponse(await asyncio.to_thread(documents.overview, collection))

    async def ask(self, request: Request, caller: Caller) -> Response:
        asked = await _read(_Question, request, _MOST_CHECKS_BYTES)
        checked = {CHECKED: asked.checked} if asked.checked else {}
        return await self._answer(asked.question, caller.context(asked.context) | checked)

    async def column(self, request: Request, caller: Caller) -> Response:
        asked = await _read(_Column, request)
        self._collection()
        part = Part(asked.key, asked.rows, [asked.heading], for_workers=True, is_listed=True)
        return await self._answer(part.question, caller.context(asked.context) | part.context)

    async def passages(self, request: Request, caller: Caller) -> Response:
        asked = await _read(_Passage, request)
        show = partial(documents.passages, self._collection(), asked.source, asked.start)
        return JSONResponse(await asyncio.to_thread(show))

    async def picture(self, request: Request, caller: Caller) -> Response:
        asked = await _read(_PdfPage, request)
        place = asked.source, asked.page, asked.span or (0, 0)
        async with self._pictures:
            if await request.is_disconnected():  # they have stepped on to another cell
                return Response()
            picture = await asyncio.to_thread(documents.picture, self._collection(), *place)
        return Response(picture, media_type="application/json")

    async def arrange(self, request: Request, caller: Caller) -> Response:
        """Filters and sorts as a plan would, with units and dates understood."""
        asked = await _read(_Arrangement, request, _MOST_TABLE_BYTES)
        plan = Plan(rows="all", columns=asked.jobs[: len(asked.table.columns)])
        table = await asyncio.to_thread(computed, asked.table, plan)
        return JSONResponse({"names": table.names, "notes": table.notes})

    async def download(self, request: Request, caller: Caller) -> Response:
        asked = await _read(_Download, request, _MOST_TABLE_BYTES)
        data = await asyncio.to_thread(downloads.encoded, asked.table, asked.format)
        return Response(data, media_type="application/octet-stream")

    async def _guarded(
        self, handle: Callable[[Request, Caller], Awaitable[Response]], request: Request
    ) -> Response:
        try:
            return await handle(request, self._callers.of(request, own_page=True))
        except ParlError:  # whose message may name the server's files
            raise Refusal(502, "the documents cannot be read", "upstream_error") from None

    async def _answer(self, question: str, context: dict[str, Any]) -> Response:
        asking = await self._service.start(f"page-{uuid.uuid4().hex}", question, context)
        return WhileConnected(asking, events(asking, self._service.swarm.documents))

    def _collection(self) -> Collection:
        if not (collection := self._service.swarm.documents):
            raise Refusal(404, "this swarm makes no tables from documents", "no_documents")
        return collection


async def _read(form: type[_Form], request: Request, most: int = MAX_REQUEST_BYTES) -> _Form:
    return await asyncio.to_thread(parsed, form, await read_body(request, most))


def _quoted(path: str) -> str:
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(path)
