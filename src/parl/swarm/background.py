"""Tasks that run while the agent which started them works on."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple

from parl.episode import Call, StopReason, Transcript
from parl.swarm.roster import collect
from parl.swarm.tools import ToolError, describe


class Moment(NamedTuple):
    """A place on an agent's own critical path."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0

    def after(self, agent: Transcript) -> "Moment":
        """Where the agent has got to, if it began here."""
        steps, tokens = self.steps + agent.critical_steps, self.tokens + agent.critical_tokens
        return Moment(steps, tokens, self.seconds + agent.modelled_seconds)


@dataclass
class _Started:
    agent: Transcript
    running: asyncio.Task[None]
    began: Moment
    tokens: int  # the most that it may write

    @property
    def reached(self) -> Moment:
        return self.began.after(self.agent)

    def cancel(self) -> None:
        for agent in self.agent.walk() if self.running.cancel() else ():
            agent.stop_reason = agent.stop_reason or StopReason.CANCELLED


class Background:
    """One agent's started tasks, numbered from 1.

    In training, the first to reply is the first in modelled seconds. An episode's score then
    does not depend on how the sampler happened to batch its turns.
    """

    def __init__(
        self,
        agent: Transcript,
        group: asyncio.TaskGroup,
        progress: asyncio.Event,
        serves_users: bool,
    ) -> None:
        """`progress` is set whenever an agent of the episode has taken a turn."""
        self._agent, self._group, self._progress = agent, group, progress
        self._serves_users = serves_users
        self._open: dict[int, _Started] = {}
        self._count = self._written = 0

    @property
    def held_tokens(self) -> int:
        """All that the open tasks may write, and what the others wrote."""
        return self._written + sum(task.tokens for task in self._open.values())

    def start(self, call: Call, work: Coroutine[Any, Any, None], now: Moment, tokens: int) -> None:
        assert call.subagent
        running = self._group.create_task(work)
        running.add_done_callback(lambda _: self._progress.set())
        self._count += 1
        self._open[self._count] = _Started(call.subagent, running, now, tokens)
        call.result = f"task {self._count}"

    def cancel_all(self) -> None:
        for task in self._open.values():
            task.cancel()

    async def wait(
        self, call: Call, numbers: list[int] | None, until: str, cancel_rest: bool
    ) -> float:
        """Answer a `wait_for`, and return the modelled seconds that it took."""
        now, started = Moment().after(self._agent), time.monotonic()
        try:
            wanted = self._named(numbers)
        except ToolError as error:
            call.fail(describe(error))
            return 0.0
        if until == "all":
            await asyncio.wait([task.running for task in wanted.values()])
            ended = wanted
        else:
            while not (ended := self._first(wanted, now)):
                self._progress.clear()
                await self._progress.wait()
        rest = {number: task for number, task in wanted.items() if number not in ended}
        cancelled = rest if cancel_rest else {}
        for task in cancelled.values():
            task.cancel()
        if cancelled:  # their tools and environments have ended before the agent goes on
            await asyncio.wait([task.running for task in cancelled.values()])
        for number in ended | cancelled:
            self._written += self._open.pop(number).agent.total_tokens

        steps, tokens, seconds = map(max, now, *(task.reached for task in ended.values()))
        call.awaited, call.seconds = list(ended), time.monotonic() - started
        call.waited_steps, call.waited_tokens = int(steps - now.steps), int(tokens - now.tokens)
        lines = [f"task {number}: {self._reply(task)}" for number, task in ended.items()]
        others = f"{'cancelled' if cancelled else 'still running'}: {', '.join(map(str, rest))}"
        call.result = "\n".join(lines + [others] * bool(rest))
        return float(seconds - now.seconds)

    def _reply(self, task: _Started) -> str:
        collect(reply := Call("wait_for"), task.agent, self._serves_users)
        return reply.result or ""

    def _named(self, numbers: list[int] | None) -> dict[int, _Started]:
        if not self._open:
            raise ToolError("no task is left to wait for")
        for number in set(numbers or ()) - self._open.keys():
            raise ToolError(f"task {number} is not among {', '.join(map(str, self._open))}")
        return {number: self._open[number] for number in sorted(numbers or self._open)}

    def _first(self, wanted: dict[int, _Started], now: Moment) -> dict[int, _Started]:
        """All that have ended by the first reply. Empty for as long as that is not known."""
        done = {number: task for number, task in wanted.items() if task.running.done()}
        replied = [task for task in done.values() if task.agent.stop_reason is StopReason.ANSWERED]
        if not replied:
            return done if len(done) == len(wanted) else {}
        if self._serves_users:
            return done
        then = max(now.seconds, min(task.reached.seconds for task in replied))
        running = (task for number, task in wanted.items() if number not in done)
        if any(task.reached.seconds <= then for task in running):
            return {}
        return {number: task for number, task in done.items() if task.reached.seconds <= then}
