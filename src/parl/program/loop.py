"""A team whose agents a user's program drives, in place of our own loop."""

import asyncio
import inspect
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parl.episode import StopReason, Transcript
from parl.errors import Halt, require
from parl.program.rollout import Rollout
from parl.swarm.causes import Cause
from parl.swarm.event_loop import loop_in_a_thread, on_loop
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.threads import in_thread, within_a_tool
from parl.swarm.tool_values import as_result
from parl.swarm.tools import fitted
from parl.tasks.family import Task

if TYPE_CHECKING:
    from parl.program.gateway import Gateway
    from parl.program.recorder import Recorder

_MOST_ERROR_CHARACTERS = 400


@dataclass(frozen=True, kw_only=True)
class ProgramLoop(AgentLoop):
    load_program: Callable[[], Callable[[Task, Rollout], Any]]
    learning: Sequence[str]  # the roles that the orchestrator's model plays; the first leads

    def role_of(self, name: str) -> Role:
        return self.orchestrator if name in self.learning else super().role_of(name)

    async def run_program(
        self, task: Task, seed: int, watch: Callable[[Transcript], None] | None, environment: object
    ) -> Transcript:
        for module in ("starlette", "uvicorn"):
            require(module, extra="serve")
        self.load_program()  # a wrong name is the user's mistake, and not one rollout's
        from parl.program.gateway import gateway
        from parl.program.recorder import Recorder

        top, server = Transcript("orchestrator", "", task.question), gateway()
        if watch:
            watch(top)
        roles = self.learning[0], self.role_of
        recorder = Recorder(top, *roles, self.budget, self.latency, seed, server.tick)
        await on_loop(server.loop, self._supervise(server, recorder, top, task, environment))
        if recorder.halt:
            raise recorder.halt
        return top

    async def _supervise(
        self, server: "Gateway", recorder: "Recorder", top: Transcript, task: Task, environment: Any
    ) -> None:
        rollout, loop = server.open(recorder, environment), server.programs
        running = asyncio.create_task(on_loop(loop, self._call(task, rollout)))
        stopped = asyncio.create_task(recorder.stopped.wait())
        try:
            if late := await self._wait(recorder, running, stopped):
                recorder.stop(StopReason.TIME_BUDGET, late)
                if loop is server.programs and not await server.tick():
                    server.programs = loop_in_a_thread("programs")
            elif not recorder.stopped.is_set():
                self._conclude(recorder, top, running.result(), rollout.key)
        finally:
            server.close(rollout)
            running.cancel()
            stopped.cancel()
            recorder.close()
        if top.stop_reason in (StopReason.ANSWERED, StopReason.PROGRAM_FAILED):
            self._check_led(recorder, top)

    async def _wait(self, recorder: "Recorder", *ends: asyncio.Task[Any]) -> str | None:
        """Why the program is given up, if it is."""
        budget, end = self.budget, time.monotonic() + self.budget.seconds
        while (left := end - time.monotonic()) > 0:
            if (patience := budget.tool_seconds - recorder.idle_seconds) <= 0:
                return Cause(f"the program hung: no request for {budget.tool_seconds:g} seconds")
            first = asyncio.FIRST_COMPLETED
            if (await asyncio.wait(ends, timeout=min(left, patience), return_when=first))[0]:
                return None
        return Cause("the program took longer than budget.seconds")

    async def _call(self, task: Task, rollout: Rollout) -> str | BaseException | None:
        within_a_tool.set(True)  # so that no task of its own can end the loop
        try:
            program = self.load_program()
            value = await in_thread(lambda: program(task, rollout))
            value = await value if inspect.isawaitable(value) else value
            return None if value is None else fitted(text := as_result(value), len(text))
        except BaseException as error:
            return error

    def _conclude(
        self, recorder: "Recorder", top: Transcript, result: str | BaseException | None, key: str
    ) -> None:
        if not isinstance(result, BaseException):
            top.answer = result and result.replace(key, "***")
            recorder.stop(StopReason.ANSWERED)
            return
        recorder.halt = result if isinstance(result, Halt) else None
        said = f"{type(result).__name__}: {result}".replace(key, "***")
        cause = Cause(fitted(said, _MOST_ERROR_CHARACTERS), Cause.of(result).loggable)
        reason = StopReason.OUTAGE if _is_outage(result) else StopReason.PROGRAM_FAILED
        recorder.stop(reason, cause.within("the program raised {}"))

    def _check_led(self, recorder: "Recorder", top: Transcript) -> None:
        """Before the model's first turn, nothing can be its fault or its merit."""
        if not top.turns:
            lead, asked = self.learning[0], ", ".join(recorder.roles_asked) or "none"
            never = Cause(f"the role {lead!r} took no turn; the program asked for: {asked}")
            top.stop_reason, top.error, top.answer = StopReason.ERROR, top.error or never, None


def _is_outage(error: BaseException) -> bool:
    """A wait that ran out is the machine's load, and a lost connection is not the model's doing."""
    causes = [error, error.__cause__, *getattr(error, "exceptions", ())]
    kinds = (kind.__name__ for cause in causes for kind in type(cause).__mro__)
    return any(re.search("Outage|Timeout|Connect(ion)?Error", kind) for kind in kinds)


def driven_by(load: Callable[[], Any], learning: Sequence[str], team: AgentLoop) -> ProgramLoop:
    parts = team.orchestrator, team.subagent, team.budget
    return ProgramLoop(
        *parts, latency=team.latency, workers=team.workers, load_program=load, learning=learning
    )
