"""The questions under way, however they arrive: their admission, and what is recorded of them."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl.ask.answering import Answer
from parl.episode import StopReason, Transcript
from parl.errors import Halt, Outage, OutOfMemory, ParlError
from parl.rollout.traces import write_private_trace
from parl.serving.callers import Caller, Callers
from parl.serving.health import Health
from parl.serving.monitoring import Monitor
from parl.serving.swarm import Swarm
from parl.swarm.causes import Cause
from parl.wire.guards import Refusal, too_long

DRAIN_SECONDS = 10


@dataclass(eq=False)
class Asking:
    id: str
    task: asyncio.Task[Answer] = field(init=False)
    transcript: Transcript | None = None
    started: float = field(default_factory=time.monotonic)

    def watch(self, transcript: Transcript) -> None:
        self.transcript = transcript

    @property
    def progress(self) -> dict[str, int]:
        agents = list(self.transcript.walk()) if self.transcript else []
        return {
            "steps": sum(len(agent.turns) for agent in agents),
            "subagents": len(agents[1:]),
            "finished_subagents": sum(bool(agent.stop_reason) for agent in agents[1:]),
        }

    async def result(self) -> Answer:
        """The causes name the operator's addresses and tools, so only the log has them."""
        try:
            answer = await self.task
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _stopping() from None
        except Exception as error:
            if _is_spent(error):
                raise Refusal(503, "the swarm has stopped spending", "insufficient_quota") from None
            if isinstance(error, Outage | ParlError):
                raise Refusal(502, "a model or a tool failed", "upstream_error") from None
            raise Refusal(500, "the server failed", "server_error") from None
        if answer.stop_reason == StopReason.CONTEXT_FULL and not answer.transcript.turns:
            raise too_long()
        return answer


class Service:
    def __init__(
        self, swarm: Swarm, callers: Callers, most_questions: int, traces: Path | None = None
    ) -> None:
        for caller in callers.all:
            _check_caller(caller, swarm)
        self.swarm, self.callers = swarm, callers
        self._most_questions, self._traces = most_questions, traces
        self._under_way: set[Asking] = set()
        self.monitor = Monitor(lambda: len(self._under_way))
        self._health = Health()

    async def start(
        self,
        id: str,
        question: str,
        context: Mapping[str, Any] | None,
        store: bool = True,
        **options: Any,
    ) -> Asking:
        """`options` are those of `Swarm.ask`. Without `store`, no trace is kept."""
        try:
            self.swarm.check(question, context)
        except ParlError as error:
            raise Refusal(400, str(error), "invalid_request") from None
        if not await asyncio.to_thread(self.swarm.has_room_for, question):
            raise too_long()
        if self._health.is_stopping:
            raise _stopping()
        if self._is_full:
            message = f"{self._most_questions} questions are under way; try again shortly"
            raise Refusal(429, message, "rate_limit_exceeded")
        self._under_way.add(asking := Asking(id))
        answering = self.swarm.ask(question, context, watch=asking.watch, **options)
        asking.task = asyncio.create_task(answering)
        asking.task.add_done_callback(lambda _: self._ended(asking, store))
        return asking

    def stop(self) -> None:
        """No question is admitted any more, and those under way get some time to finish."""
        self._health.is_stopping = True
        asyncio.get_running_loop().call_later(DRAIN_SECONDS, self._give_up)

    async def drained(self) -> None:
        while self._under_way:
            await asyncio.wait([asking.task for asking in self._under_way])

    def health_report(self) -> dict[str, Any]:
        return self._health.report(self.swarm.endpoints, self._is_full)

    @property
    def _is_full(self) -> bool:
        return len(self._under_way) >= self._most_questions

    def _give_up(self) -> None:
        for asking in self._under_way:
            asking.task.cancel()

    def _ended(self, asking: Asking, store: bool) -> None:
        self._under_way.discard(asking)
        task, top = asking.task, asking.transcript
        answer = None if task.cancelled() or task.exception() else task.result()
        outcome = answer.stop_reason if answer else "cancelled" if task.cancelled() else "failed"
        if answer:
            self._health.is_halted = self._health.has_failed = False
        elif not task.cancelled() and (failure := task.exception()):
            self._health.is_halted |= _is_spent(failure)
            self._health.has_failed = True
            cause = str(failure) if _is_spent(failure) else Cause.of(failure).loggable
            logging.getLogger("parl").error("%s failed: %s", asking.id, cause)
        self.monitor.question(asking.id, outcome, time.monotonic() - asking.started, top, answer)
        if self._traces and store and top:
            path = self._traces / f"{time.strftime('%Y%m%d-%H%M%S')}-{asking.id}.jsonl"
            try:
                write_private_trace(path, asking.id, top, durable=False)
            except ParlError as error:  # the client still gets its answer
                logging.getLogger("parl").error("%s", error)


def _check_caller(caller: Caller, swarm: Swarm) -> None:
    whose = f" for the key in {caller.variable}" if caller.key else ""
    for name in swarm.context_names:
        if name not in (*caller.fixed, *caller.may_set):
            raise ParlError(
                f"the tools need {name!r}, and nothing gives it{whose}. Fix it with --context "
                f"{name}=VALUE, give each key its own with --keys FILE, or let callers set it "
                f"with --caller-context {name}"
            )
    if not set(swarm.context_names) & set(caller.open_names):
        try:
            swarm.check("?", caller.fixed)
        except ParlError as error:
            raise ParlError(f"{error}{whose}") from None


def _is_spent(error: BaseException) -> bool:
    return isinstance(error, Halt) and not isinstance(error, OutOfMemory)


def _stopping() -> Refusal:
    return Refusal(503, "the server is shutting down; try again shortly", "shutting_down")
