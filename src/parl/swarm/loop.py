"""The episode loop: an orchestrator takes turns, and the calls of each turn run concurrently."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from parl.episode import Call, StopReason, Transcript, Turn
from parl.swarm.budget import ANSWER_NOW, Budget
from parl.swarm.delegation import (
    ASSIGN_EACH,
    ASSIGN_TASK,
    CREATE_SUBAGENT,
    ONE_BY_ONE,
    SUBAGENT_PROMPT,
    Roster,
    report_back,
)
from parl.swarm.engine import ChatEngine, ContextFull, Halt, Outage, Sampling
from parl.swarm.latency import Latency
from parl.swarm.memory import MemoryGate, SharedMemory
from parl.swarm.notebook import CALL_EACH, KEEP_NOTE, Notebook, Waves
from parl.swarm.references import References, rows
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Sourced, Tool, ToolContext, ToolError, check_context

MAX_ERROR_LENGTH = 200
_MOST_REPEATS = 20  # turns in a row without a new call or result


@dataclass(frozen=True)
class Role:
    """Who plays the orchestrator or the sub-agents, and with which tools."""

    engine: ChatEngine
    tools: Sequence[Tool] = ()
    temperature: float = 0.0
    calls_per_turn: int | None = None  # of its own tools; delegating is not counted
    trainable: bool = False
    waves: Waves | None = None  # with these it gets `call_each` and `keep_note`
    drops_results: bool = False  # of earlier turns, when its context is full


@dataclass(frozen=True)
class AgentLoop:
    """An orchestrator and its sub-agents. With `subagent=None` it works alone."""

    orchestrator: Role
    subagent: Role | None
    budget: Budget
    system_prompt: str = ""
    gate: MemoryGate | None = None  # without one, sub-agents share no memory
    delegation: Sequence[Tool] = ONE_BY_ONE
    subagent_prompt: str = SUBAGENT_PROMPT  # for those that the orchestrator has not defined
    latency: Latency = field(default_factory=Latency)
    # A user gains from the other sub-agents' work. Training must not score what an outage spoiled.
    survives_outages: bool = False
    # Ends to a loop, for a baseline that has all the steps that it wants.
    stops_repeating: bool = False
    max_input_tokens: float = math.inf

    @property
    def tools(self) -> list[Tool]:
        """All that the orchestrator is offered. Ours give way to its own of the same name."""
        role = self.orchestrator
        built_in: list[Tool] = []
        if role.waves and role.tools and not role.calls_per_turn:
            built_in += (CALL_EACH, KEEP_NOTE)
        if self.subagent and self.budget.subagents:
            built_in += self.delegation
        taken = {tool.name for tool in role.tools}
        return [*role.tools, *(tool for tool in built_in if tool.name not in taken)]

    async def run(
        self,
        question: str,
        seed: int = 0,
        watch: Callable[[Transcript], None] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Transcript:
        """Answer one question. The result holds all finished work, however the episode stopped.

        `watch` is given the transcript at the start, and may read it while it grows. `context`
        fills the tools' hidden parameters.
        """
        budget = self.budget
        tool_context = ToolContext(context or {}, budget.tool_seconds)
        for role in filter(None, (self.orchestrator, self.subagent)):
            check_context(role.tools, tool_context.hidden)
        transcript = Transcript("orchestrator", self.system_prompt, question)
        if watch:
            watch(transcript)
        memory = SharedMemory(self.gate, budget.result_chars) if self.gate else None
        state = _EpisodeState(self, time.monotonic(), memory, tool_context)
        agent = _Agent(state, self.orchestrator, self.tools, transcript, seed)
        left = _Left(budget.critical_steps, budget.tokens, budget.modelled_seconds or math.inf)
        await agent.run(left, budget.seconds)
        if tool_context.was_starved and not transcript.error:
            transcript.stop_reason = StopReason.OUTAGE
            transcript.error = "time ran out while a call waited for its tool's rate limit"
        if not transcript.error and (cause := _all_down(transcript)):
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, cause
        return transcript


@dataclass(frozen=True)
class _EpisodeState:
    """What the agents of one episode have in common."""

    swarm: AgentLoop
    start: float
    memory: SharedMemory | None
    tool_context: ToolContext


@dataclass(frozen=True)
class _Left:
    """What remains of an agent's budget."""

    steps: int
    tokens: int
    modelled_seconds: float

    @property
    def spent(self) -> StopReason | None:
        if self.steps <= 0:
            return StopReason.STEP_BUDGET
        if self.tokens <= 0:
            return StopReason.TOKEN_BUDGET
        return StopReason.LATENCY_BUDGET if self.modelled_seconds <= 0 else None

    def after(self, turn: Turn) -> "_Left":
        seconds = self.modelled_seconds - turn.modelled_seconds
        return _Left(self.steps - turn.critical_steps, self.tokens - turn.total_tokens, seconds)


class _Agent:
    """One agent while it runs. It writes to its transcript as it goes."""

    def __init__(
        self,
        state: _EpisodeState,
        role: Role,
        tools: Sequence[Tool],
        transcript: Transcript,
        seed: int,
        memory: SharedMemory | None = None,
    ) -> None:
        swarm = state.swarm
        self._state = state
        self._budget, self._latency = swarm.budget, swarm.latency
        self._role = role
        self._tools = tools
        self._tools_by_name = {tool.name: tool for tool in tools}
        self._transcript = transcript
        self._seed = seed
        self._memory = memory
        self._fans_out = ASSIGN_EACH in tools
        self._roster = Roster(
            swarm.budget.subagents, swarm.subagent_prompt if self._fans_out else None
        )
        self._notebook = Notebook(role.waves or Waves())
        self._references = References()
        self._seen: set[str] = set()
        self._repeats = self._input_tokens = 0

    async def run(self, left: _Left, seconds: float) -> None:
        transcript = self._transcript
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline:
                transcript.stop_reason = await self._converse(left)
        except ContextFull:
            transcript.stop_reason = StopReason.CONTEXT_FULL
        except Halt:
            raise
        except Outage as outage:
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, str(outage)
        except Exception as error:
            if deadline.expired():
                transcript.stop_reason = StopReason.TIME_BUDGET
            else:
                transcript.stop_reason, transcript.error = StopReason.ERROR, _describe(error)
        finally:
            # No reason yet means that the episode's deadline cancelled this agent.
            transcript.stop_reason = transcript.stop_reason or StopReason.TIME_BUDGET
            for call in (*transcript.calls, *transcript.parts):
                if call.result is None:
                    call.fail(f"not finished: the agent stopped ({transcript.stop_reason})")

    async def _converse(self, left: _Left) -> StopReason:
        while not (reason := left.spent):
            in_time = left.modelled_seconds * self._latency.output_rate
            turn = await self._take_turn(
                math.ceil(min(left.tokens, self._budget.turn_tokens, in_time))
            )
            for_calls = left.after(turn)
            if not turn.calls:
                has_references = self._fans_out or KEEP_NOTE in self._tools
                answer = self._references.expand(turn.text.strip()) if has_references else turn.text
                self._transcript.answer = answer
                if not turn.cut_off:
                    return StopReason.ANSWERED
                return replace(for_calls, steps=1).spent or turn.cut_off
            called = [self._tools_by_name.get(call.name) for call in turn.calls]
            if self._roster.exhausted and (ASSIGN_TASK in called or ASSIGN_EACH in called):
                return StopReason.SUBAGENT_BUDGET
            # Calls whose results no later turn could read are not worth running.
            if not for_calls.spent:
                await self._run_calls(turn, for_calls)
                if self._memory:
                    seed = derive_seed(self._seed, "memory", len(self._transcript.turns))
                    self._memory.exchange(self._transcript, seed)
            left = left.after(turn)
            if self._budget.warns and left.steps == 1 and not left.spent:
                turn.calls[-1].result = f"{turn.calls[-1].result}{ANSWER_NOW}"
            if looping := self._looping(turn):
                return left.spent or looping
        return reason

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
        sampling = Sampling(max_tokens, self._role.temperature, derive_seed(self._seed, len(turns)))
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

    async def _run_calls(self, turn: Turn, left: _Left) -> None:
        budget, own_calls = self._budget, self._admit(turn.calls)
        # Equal shares keep the token budget exact, whichever sub-agent finishes first.
        share = left.tokens // max(len(turn.subagents), 1)
        steps = min(left.steps, budget.subagent_steps)
        each = _Left(steps, min(share, budget.subagent_tokens or share), left.modelled_seconds)
        try:
            async with asyncio.TaskGroup() as group:
                for call in own_calls:
                    group.create_task(self._run_tool(call))
                for index, call in enumerate(turn.parts):
                    if call.subagent:
                        group.create_task(self._run_subagent(call, index, each))
        except ExceptionGroup as failures:
            raise max(failures.exceptions, key=lambda e: isinstance(e, Halt)) from None
        finally:
            waits = [agent.modelled_seconds for agent in turn.subagents]
            turn.modelled_seconds += max([bool(own_calls) * self._latency.tool_seconds, *waits])
        if len(self._transcript.subagents) > 1 and (cause := _all_down(self._transcript)):
            raise Outage(cause)
        if ran := set(map(id, own_calls)):
            self._references.results = [call for call in turn.calls if id(call.parts[0]) in ran]
        for call in turn.calls:
            self._collect(call)

    def _admit(self, calls: Sequence[Call]) -> list[Call]:
        """Carry out or prepare the built-in tools, refuse what cannot run, and return the rest."""
        own_calls: list[Call] = []
        limit = self._role.calls_per_turn
        # Definitions come first, so that a turn's calls may be written in any order.
        for call in sorted(calls, key=lambda call: call.name != CREATE_SUBAGENT.name):
            if call.failed:
                continue
            tool = self._tools_by_name.get(call.name)
            try:
                if tool is None:
                    raise ToolError(f"no tool is named {call.name!r}")
                if tool is CREATE_SUBAGENT:
                    self._roster.create(call)
                elif tool is ASSIGN_TASK:
                    self._roster.assign(call)
                elif tool is ASSIGN_EACH:
                    self._roster.assign_each(call)
                elif tool is CALL_EACH:
                    own_calls += self._notebook.spread(call, [t.name for t in self._role.tools])
                elif tool is KEEP_NOTE:
                    self._references.notes.append(self._notebook.keep(call, self._transcript))
                elif limit is not None and len(own_calls) >= limit:
                    raise ToolError(f"not run: the limit is {limit} per turn")
                else:
                    own_calls.append(call)
            except ToolError as error:
                call.fail(_describe(error))
        return own_calls

    def _collect(self, call: Call) -> None:
        """Give a fan-out its result, and its replies their reference."""
        if call.each and not call.is_delegation:
            self._notebook.show(call)
        elif call.each:
            # What is cut from view is still in the reference.
            shown = _fitted(rows(call.each, with_errors=True), self._budget.result_chars)
            call.result = f"{self._references.add(call)}\n{shown}"

    async def _run_tool(self, call: Call) -> None:
        try:
            result = await self._tools_by_name[call.name].answer(call, self._state.tool_context)
            call.result = _fitted(result, self._budget.result_chars)
            if isinstance(result, Sourced):
                call.sources = result.sources_within(self._budget.result_chars)
        except ToolError as error:
            call.fail(_describe(error))

    async def _run_subagent(self, call: Call, index: int, left: _Left) -> None:
        state, role = self._state, self._state.swarm.subagent
        assert role
        assert call.subagent
        seed = derive_seed(self._seed, len(self._transcript.turns), index)
        agent = _Agent(state, role, role.tools, call.subagent, seed, state.memory)
        await agent.run(left, self._budget.subagent_seconds)
        if call.subagent.stop_reason is StopReason.OUTAGE:
            if not state.swarm.survives_outages:
                raise Outage(call.subagent.error)
            logging.getLogger("parl").warning("a sub-agent failed: %r", call.subagent.error)
        report_back(call, call.subagent)


def _all_down(agent: Transcript) -> str | None:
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
