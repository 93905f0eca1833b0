"""The server's log and its Prometheus metrics. Neither holds a question, an answer or a key."""

import copy
import logging
import re
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from parl.ask.answering import Answer
from parl.episode import Transcript
from parl.swarm.causes import Cause

_SECONDS = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600)
_CLIENT_LEFT = 499  # as nginx has it
_LOG = logging.getLogger("parl.serving")


def log_to_standard_error() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_WithoutQuotes("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    for logger in map(logging.getLogger, ("parl", "asyncio", "mcp", "uvicorn")):
        logger.addHandler(handler)
        logger.setLevel(logging.WARNING)
        logger.propagate = False  # the MCP library adds a handler to the root
    _LOG.setLevel(logging.INFO)


class _WithoutQuotes(logging.Formatter):
    """An exception's message may quote a question, and so may asyncio's account of a task."""

    def format(self, record: logging.LogRecord) -> str:
        record = copy.copy(record)
        record.exc_text = None
        if record.name == "asyncio":
            record.msg, record.args = re.split(r"[\n(<]", record.getMessage())[0], None
        return super().format(record)

    def formatException(self, about: Any) -> str:
        _, error, frames = about
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return "".join(traceback.format_tb(frames)) + (Cause.of(error).loggable if error else "")


class Monitor:
    def __init__(self, under_way: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"parl_{name}", meaning, labels, registry=registry)

        self._requests = counter("requests", "HTTP requests", "route", "status")
        self._questions = counter("questions", "Questions, by how they ended", "outcome")
        self._subagents = counter("subagents", "Sub-agents, by why they stopped", "outcome")
        self._tokens = counter("tokens", "Tokens of all agents", "direction")
        self._cells = counter("cells", "Cells of answers", "support")
        self._seconds = Histogram(
            "parl_question_seconds", "The time of a question", registry=registry, buckets=_SECONDS
        )
        gauge = Gauge("parl_questions_under_way", "Questions under way", registry=registry)
        gauge.set_function(under_way)
        ProcessCollector(registry=registry)

    def question(
        self, id: str, outcome: str, seconds: float, top: Transcript | None, answer: Answer | None
    ) -> None:
        agents = list(top.walk()) if top else []
        turns = [turn for agent in agents for turn in agent.turns]
        self._questions.labels(outcome).inc()
        self._seconds.observe(seconds)
        self._tokens.labels("input").inc(read := sum(turn.input_tokens for turn in turns))
        self._tokens.labels("output").inc(written := sum(turn.tokens for turn in turns))
        for agent in agents[1:]:
            self._subagents.labels(agent.stop_reason).inc()
        for cell in answer.cells if answer else ():
            self._cells.labels(cell.support).inc()
        counts = {"subagents": len(agents[1:]), "input_tokens": read, "output_tokens": written}
        if answer:
            counts["failed_subagents"] = answer.failed_subagents
            counts["unsupported_cells"] = sum(cell.is_marked for cell in answer.cells)
        figures = " ".join(f"{name}={count}" for name, count in counts.items())
        _LOG.info("question id=%s outcome=%s seconds=%.2f %s", id, outcome, seconds, figures)

    def watching(self, app: ASGIApp) -> ASGIApp:
        """Records every request. Its path is a client's text, so only the route is named."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            started, status = time.monotonic(), _CLIENT_LEFT

            async def noting(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, noting)
            except Exception:
                status = 500
                raise
            finally:
                if scope["type"] == "http":
                    route = scope["route"].path if "route" in scope else "other"
                    self._requests.labels(route, status).inc()
                    line = "request method=%s route=%s status=%d seconds=%.3f"
                    _LOG.info(line, scope["method"], route, status, time.monotonic() - started)

        return watched
