"""One agent while it runs: it takes turns, and the calls of each turn run concurrently."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from parl.episode import Call, StopReason, Transcript, Turn
from parl.errors import Halt, Outage
from parl.swarm.allowance import Allowance
from parl.swarm.background import START_TASK, WAIT_FOR, Background, Moment
from parl.swarm.budget import ANSWER_NOW
from parl.swarm.causes import Cause, loggable
from parl.swarm.delegation import (
    ASSIGN_EACH,
    ASSIGN_TASK,
    CREATE_SUBAGENT,
    Headcount,
    Roster,
    report_back,
)
from parl.swarm.engine import ContextFull, Sampling
from parl.swarm.environment import Opener, opened
from parl.swarm.event_loop import in_own_task, task_group
from parl.swarm.memory import SharedMemory
from parl.swarm.notebook import CALL_EACH, KEEP_NOTE, Notebook, Waves
from parl.swarm.references import References, rows
from parl.swarm.role import Role
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Sourced, ToolContext, ToolError

if TYPE_CHECKING:
    from parl.swarm.loop import AgentLoop

MAX_ERROR_LENGTH = 200
_MOST_REPEATS = 20  # turns in a row without a new call or result
_STARTING = {ASSIGN_TASK.name, ASSIGN_EACH.name, START_TASK.name}


@dataclass(frozen=True)
class EpisodeState:
    """What the agents of one episode have in common."""

    swarm: "AgentLoop"
    headcount: Headcount
    memory: SharedMemory | None
    tool_context: ToolContext
    own_environment: Opener | None  # for each of the orchestrator's sub-agents
    start: float = field(default_factory=time.monotonic)
    progress: asyncio.Event = field(default_factory=asyncio.Event)


class Agent:
    """It writes to its transcript as it goes. The orchestrator's `level` is 0."""

    def __init__(
        self,
        state: EpisodeState,
        role: Role,
        transcript: Transcript,
        seed: int,
        environment: object,
        level: int = 0,
    ) -> None:
        swarm = state.swarm
        self._state = state
        self._budget, self._latency = swarm.budget, role.latency or swarm.latency
        self._role, self._level = role, level
        self._tools = swarm.tools_of(role, level)
        self._own_tools = {tool.name: tool for tool in role.tools}
        self._built_in = {tool.name for tool in self._tools} - self._own_tools.keys()
        names = [tool.name for tool in self._tools]
        grammars = (tool.turn_grammar(transcript.prompt, names) for tool in role.tools)
        self._grammar = next(filter(None, grammars), None)
        self._transcript = transcript
        self._seed = seed
        self._environment = environment
        self._memory = state.memory if level else None
        self._roster = Roster(state.headcount, swarm.system_prompts, swarm.default_prompt)
        self._notebook = Notebook(role.waves or Waves())
        self._references = References(swarm.row_references)
        self._background: Background | None = None
        self._seen: set[str] = set()
        self._repeats = self._input_tokens = 0

    async def run(self, left: Allowance, seconds: float) -> None:
        transcript = self._transcript
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline, self._with_background():
                transcript.stop_reason = await self._converse(left)
        except ContextFull:
            transcript.stop_reason = StopReason.CONTEXT_FULL
        except Halt:
            raise
        except Outage as outage:
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, Cause.of(outage)
        except Exception as error:
            if deadline.expired():
                transcript.stop_reason = StopReason.TIME_BUDGET
            else:
                transcript.stop_reason = StopReason.ERROR
                transcript.error = Cause(_describe(error), Cause.of(error).loggable)
        finally:
            # No reason yet means that the episode's deadline cancelled this agent.
            transcript.stop_reason = transcript.stop_reason or StopReason.TIME_BUDGET
            for agent in transcript.subagents:  # one that never began
                agent.stop_reason = agent.stop_reason or transcript.stop_reason
            for call in (*transcript.calls, *transcript.parts):
                if call.result is None:
                    call.fail(f"not finished: the agent stopped ({transcript.stop_reason})")

    @asynccontextmanager
    async def _with_background(self) -> AsyncIterator[None]:
        """No task outlives the agent that started it."""
        if START_TASK.name not in self._built_in:
            yield
            return
        async with task_group() as group:
            by_model = not self._state.swarm.serves_users
            self._background = Background(group, self._state.progress, by_model)
            try:
                yield
            finally:
                self._background.cancel_all()

    async def _converse(self, left: Allowance) -> StopReason:
        while not (reason := left.spent):
            in_time = left.modelled_seconds * self._latency.output_rate
            turn = await self._take_turn(
                math.ceil(min(left.tokens, self._budget.turn_tokens, in_time))
            )
            for_calls = left.after(turn)
            if not turn.calls:
                has_references = self._built_in & {ASSIGN_EACH.name, KEEP_NOTE.name}
                answer = self._references.expand(turn.text.strip()) if has_references else turn.text
                self._transcript.answer = answer
                if not turn.cut_off:
                    return StopReason.ANSWERED
                return for_calls._replace(steps=1).spent or turn.cut_off
            called = self._built_in.intersection(call.name for call in turn.calls)
            if self._state.headcount.exhausted and called & _STARTING:
                return StopReason.SUBAGENT_BUDGET
            held = self._held_tokens
            # Calls whose results no later turn could read are not worth running. A plan answers.
            if not for_calls.spent or self._grammar:
                await self._run_calls(turn, for_calls)
                if self._memory:
                    seed = derive_seed(self._seed, "memory", len(self._transcript.turns))
                    self._memory.exchange(self._transcript, seed)
            for call in turn.calls if self._grammar else ():  # it gets no second try
                call.answer = call.result if call.failed else call.answer
            if answers := [call.answer for call in turn.calls if call.answer is not None]:
                self._transcript.answer = "\n\n".join(answers)
                return StopReason.ANSWERED
            left = left.after(turn).without(self._held_tokens - held)
            if self._budget.warns and left.steps == 1 and not left.spent:
                turn.calls[-1].result = f"{turn.calls[-1].result}{ANSWER_NOW}"
            if looping := self._looping(turn):
                return left.spent or looping
        return reason

    @property
    def _held_tokens(self) -> int:
        return self._background.held_tokens if self._background else 0

    def _looping(self, turn: Turn) -> StopReason | None:
        swarm, known = self._state.swarm, len(self._seen)
        self._input_tokens += turn.input_tokens
        if swarm.stops_repeating:
            self._seen.update(repr((it.name, it.arguments, it.result)) for it in turn.calls)
            self._repeats = self._repeats + 1 if len(self._seen) == known else 0
        if self._repeats >= _MOST_REPEATS:
            return StopReason.STEP_BUDGET
        return StopReason.TOKEN_BUDGET if self._input_tokens >= swarm.max_input_tokens else None

    async def _take_turn(self, max_tokens: int) -> Turn:
        transcript, turns = self._transcript, self._transcript.turns
        seed = derive_seed(self._seed, len(turns))
        sampling = Sampling(max_tokens, self._role.temperature, seed, grammar=self._grammar)
        started = time.monotonic() - self._state.start
        turn = await self._next_turn(sampling)
        turn.started, turn.ended = started, time.monotonic() - self._state.start
        turn.modelled_seconds = self._latency.of_turn(transcript, turn)
        turn.trainable = self._role.trainable
        for call in turn.calls:
            call.malformed = call.failed  # none has run yet
        if self._memory:
            self._memory.count_reads(transcript, turn)
        turns.append(turn)
        self._state.progress.set()
        return turn

    async def _next_turn(self, sampling: Sampling) -> Turn:
        """An agent that manages its context tries again where a turn did not fit."""
        role, transcript = self._role, self._transcript
        while True:
            try:
                turn = await role.engine.next_turn(transcript, self._tools, sampling)
            except ContextFull:
                if role.drops_results and self._notebook.make_room(transcript):
                    continue
                raise
            is_cut = turn.cut_off is StopReason.CONTEXT_FULL
            if not (is_cut and role.drops_results and self._notebook.make_room(transcript)):
                return turn

    async def _run_calls(self, turn: Turn, left: Allowance) -> None:
        own_calls, waiting = self._admit(turn.calls)
        waits = [0.0]
        now = Moment().after(self._transcript) if self._background else Moment()
        if own_calls:
            self._references.forget_whole()
        try:
            if len(own_calls) == len(turn.calls) == 1:
                await in_own_task(self._run_tool(own_calls[0]))
            else:
                async with task_group() as group:
                    for call in own_calls:
                        group.create_task(self._run_tool(call))
                    if turn.subagents:  # no tool has begun yet, so none is a table's worker
                        self._start_subagents(turn, left, now, group)
                    if waiting:
                        waits.append(await self._wait(waiting, now))
        finally:
            waits += [agent.modelled_seconds for agent in turn.waited_for]
            turn.modelled_seconds += max([bool(own_calls) * self._latency.tool_seconds, *waits])
        if self._roster.started > 1 and (cause := all_down(self._transcript)):
            raise Outage(cause)
        if ran := set(map(id, own_calls)):
            self._references.results = [call for call in turn.calls if id(call.parts[0]) in ran]
        for call in turn.calls:
            self._collect(call)

    def _start_subagents(
        self, turn: Turn, left: Allowance, now: Moment, group: asyncio.TaskGroup
    ) -> None:
        each = left.for_each_subagent(turn, self._budget)
        for index, call in enumerate(turn.parts):
            if not call.subagent:
                continue
            seed = derive_seed(self._seed, len(self._transcript.turns), index)
            if self._background and call.is_background:
                work = self._run_subagent(call.subagent, seed, each)
                self._background.start(call, work, now, each.tokens)
            else:
                group.create_task(self._run_assignment(call, seed, each))

    def _admit(self, calls: Sequence[Call]) -> tuple[list[Call], Call | None]:
        """Carry out or prepare the built-in tools, and refuse what cannot run. Returns the calls of
        its own tools, and the one that waits."""
        own_calls: list[Call] = []
        limit, waiting = self._role.calls_per_turn, None
        # Definitions come first, so that a turn's calls may be written in any order.
        for call in sorted(calls, key=lambda call: call.name != CREATE_SUBAGENT.name):
            if call.failed:
                continue
            try:
                if call.name in self._own_tools:
                    if limit is not None and len(own_calls) >= limit:
                        raise ToolError(f"not run: the limit is {limit} per turn")
                    own_calls.append(call)
                elif call.name not in self._built_in:
                    raise ToolError(f"no tool is named {call.name!r}")
                elif call.name == CREATE_SUBAGENT.name:
                    self._roster.create(call)
                elif call.name == ASSIGN_EACH.name:
                    self._roster.assign_each(call, self._references.items)
                elif call.name in _STARTING:
                    self._roster.assign(call)
                elif call.name == CALL_EACH.name:
                    tools = list(self._own_tools)
                    own_calls += self._notebook.spread(call, tools, self._references.items)
                elif call.name == KEEP_NOTE.name:
                    self._references.notes.append(self._notebook.keep(call, self._transcript))
                elif waiting:
                    raise ToolError(f"not run: the limit is one {WAIT_FOR.name} per turn")
                else:
                    waiting = call
            except ToolError as error:
                call.fail(_describe(error))
        return own_calls, waiting

    def _collect(self, call: Call) -> None:
        """Give a fan-out its result, and its replies their reference."""
        if call.name in self._own_tools:
            return
        if call.each and not call.is_delegation:
            self._notebook.show(call)
        elif call.each:
            # What is cut from view is still in the reference.
            shown = _fitted(rows(call.each, with_errors=True), self._budget.result_chars)
            call.result = f"{self._references.add(call)}\n{shown}"

    async def _run_tool(self, call: Call) -> None:
        tool, limit = self._own_tools[call.name], self._budget.result_chars
        try:
            result = await tool.answer(call, self._state.tool_context, self._environment)
            call.result = _fitted(result, limit)
            self._references.keep_whole(call, result)
            if isinstance(result, Sourced):
                call.sources = result.sources_within(limit)
        except ToolError as error:
            call.fail(_describe(error))

    async def _wait(self, call: Call, now: Moment) -> float:
        def reply_of(subagent: Transcript) -> str:
            self._report(reply := Call(call.name), subagent)
            return reply.result or ""

        assert self._background
        try:
            return await self._background.wait(call, now, reply_of)
        except ToolError as error:
            call.fail(_describe(error))
            return 0.0

    async def _run_assignment(self, call: Call, seed: int, left: Allowance) -> None:
        assert call.subagent
        await self._run_subagent(call.subagent, seed, left)
        self._report(call, call.subagent)

    async def _run_subagent(self, transcript: Transcript, seed: int, left: Allowance) -> None:
        state, level = self._state, self._level + 1
        role = state.swarm.role_of(transcript.name)
        opener = state.own_environment if level == 1 else None
        try:
            async with opened(opener, self._budget.tool_seconds) as own:
                environment = own if opener else self._environment
                agent = Agent(state, role, transcript, seed, environment, level)
                await agent.run(left, self._budget.subagent_seconds)
        except Outage as outage:
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, Cause.of(outage)

    def _report(self, call: Call, subagent: Transcript) -> None:
        if subagent.stop_reason is StopReason.OUTAGE:
            if not self._state.swarm.serves_users:
                raise Outage(subagent.error)
            logging.getLogger("parl").warning("a sub-agent failed: %s", loggable(subagent.error))
        report_back(call, subagent)


def all_down(agent: Transcript) -> str | None:
    """The cause, if it has sub-agents and none could work. Its answer would then be made up."""
    causes = [it.error for it in agent.subagents if it.stop_reason is StopReason.OUTAGE]
    return causes[0] if causes and len(causes) == len(agent.subagents) else None


def _fitted(result: str, limit: int) -> str:
    """Cut visibly, and without lone surrogates, which neither a tokenizer nor a trace takes."""
    kept = result[:limit].encode(errors="replace").decode()
    return f"{kept}… [cut: {len(result) - limit} more characters]" if result[limit:] else kept


def _describe(error: Exception) -> str:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return _fitted(text, MAX_ERROR_LENGTH)
