"""The episode loop: an orchestrator takes turns, and the calls of each turn run concurrently."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from parl.episode import Call, StopReason, Transcript, Turn
from parl.swarm.budget import Budget
from parl.swarm.delegation import (
    ASSIGN_TASK,
    CREATE_SUBAGENT,
    DELEGATION_TOOLS,
    Roster,
    report_back,
)
from parl.swarm.engine import ChatEngine, ContextFull, Halt, Outage, Sampling
from parl.swarm.memory import Gate, SharedMemory
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Setting, Tool, ToolError, check_context

MAX_ERROR_LENGTH = 200


@dataclass(frozen=True)
class Role:
    """Who plays the orchestrator or the sub-agents, and with which tools."""

    engine: ChatEngine
    tools: Sequence[Tool] = ()
    temperature: float = 0.0
    calls_per_turn: int | None = None  # of its own tools; delegating is not counted
    trainable: bool = False


@dataclass(frozen=True)
class Swarm:
    """An orchestrator and its sub-agents. With `subagent=None` it works alone."""

    orchestrator: Role
    subagent: Role | None
    budget: Budget
    system_prompt: str = ""
    gate: Gate | None = None  # without one, sub-agents share no memory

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
        setting = Setting(context or {}, budget.tool_seconds)
        for role in filter(None, (self.orchestrator, self.subagent)):
            check_context(role.tools, setting.context)
        transcript = Transcript("orchestrator", self.system_prompt, question)
        if watch:
            watch(transcript)
        memory = SharedMemory(self.gate, budget.result_chars) if self.gate else None
        scene = _Scene(budget, time.monotonic(), memory, setting)
        delegate = self.subagent if budget.subagents else None
        agent = _Agent(scene, self.orchestrator, transcript, seed, delegate)
        await agent.run(budget.critical_steps, budget.tokens, budget.seconds)
        if setting.was_starved and not transcript.error:
            transcript.stop_reason = StopReason.OUTAGE
            transcript.error = "time ran out while a call waited for its tool's rate limit"
        return transcript


@dataclass(frozen=True)
class _Scene:
    """What the agents of one episode have in common."""

    budget: Budget
    start: float
    memory: SharedMemory | None
    setting: Setting


class _Agent:
    """One agent while it runs. It writes to its transcript as it goes."""

    def __init__(
        self,
        scene: _Scene,
        role: Role,
        transcript: Transcript,
        seed: int,
        delegate: Role | None = None,
        memory: SharedMemory | None = None,
    ) -> None:
        self._scene = scene
        self._budget = scene.budget
        self._role = role
        self._transcript = transcript
        self._seed = seed
        self._memory = memory
        self._delegate = delegate
        self._roster = Roster(scene.budget.subagents)
        self._tools = [*role.tools, *(DELEGATION_TOOLS if delegate else ())]
        self._tools_by_name = {tool.name: tool for tool in self._tools}

    async def run(self, steps: int, tokens: int, seconds: float) -> None:
        transcript = self._transcript
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline:
                transcript.stop_reason = await self._converse(steps, tokens)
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
            for call in transcript.calls:
                if call.result is None:
                    call.fail(f"not finished: the agent stopped ({transcript.stop_reason})")

    async def _converse(self, steps: int, tokens: int) -> StopReason:
        while steps > 0 and tokens > 0:
            turn = await self._take_turn(min(tokens, self._budget.turn_tokens))
            tokens_left = tokens - turn.tokens
            if not turn.calls:
                self._transcript.answer = turn.text
                if not turn.cut_off:
                    return StopReason.ANSWERED
                return turn.cut_off if tokens_left > 0 else StopReason.TOKEN_BUDGET
            if self._roster.exhausted and any(c.name == ASSIGN_TASK.name for c in turn.calls):
                return StopReason.SUBAGENT_BUDGET
            # Calls whose results no later turn could read are not worth running.
            if steps > 1 and tokens_left > 0:
                await self._run_calls(turn, steps - 1, tokens_left)
                if self._memory:
                    seed = derive_seed(self._seed, "memory", len(self._transcript.turns))
                    self._memory.exchange(self._transcript, seed)
            steps -= turn.critical_steps
            tokens -= turn.total_tokens
        return StopReason.STEP_BUDGET if steps <= 0 else StopReason.TOKEN_BUDGET

    async def _take_turn(self, max_tokens: int) -> Turn:
        turns = self._transcript.turns
        sampling = Sampling(max_tokens, self._role.temperature, derive_seed(self._seed, len(turns)))
        started = time.monotonic() - self._scene.start
        turn = await self._role.engine.next_turn(self._transcript, self._tools, sampling)
        turn.started, turn.ended = started, time.monotonic() - self._scene.start
        turn.trainable = self._role.trainable
        for call in turn.calls:
            call.malformed = call.failed  # none has run yet
        if self._memory:
            self._memory.count_reads(self._transcript, turn)
        turns.append(turn)
        return turn

    async def _run_calls(self, turn: Turn, steps: int, tokens: int) -> None:
        own_calls = self._admit(turn.calls)
        # Equal shares keep the token budget exact, whichever sub-agent finishes first.
        share = tokens // max(len(turn.subagents), 1)
        try:
            async with asyncio.TaskGroup() as group:
                for call in own_calls:
                    group.create_task(self._run_tool(call))
                for index, call in enumerate(turn.calls):
                    if call.subagent:
                        group.create_task(self._run_subagent(call, index, steps, share))
        except ExceptionGroup as failures:
            raise max(failures.exceptions, key=lambda e: isinstance(e, Halt)) from None

    def _admit(self, calls: Sequence[Call]) -> list[Call]:
        """Define and attach sub-agents, refuse what cannot run, and return the other calls."""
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
                elif limit is not None and len(own_calls) >= limit:
                    raise ToolError(f"not run: the limit is {limit} per turn")
                else:
                    own_calls.append(call)
            except ToolError as error:
                call.fail(_describe(error))
        return own_calls

    async def _run_tool(self, call: Call) -> None:
        try:
            result = await self._tools_by_name[call.name].answer(call, self._scene.setting)
            call.result = _fitted(result, self._budget.result_chars)
        except ToolError as error:
            call.fail(_describe(error))

    async def _run_subagent(self, call: Call, index: int, steps: int, tokens: int) -> None:
        assert self._delegate
        assert call.subagent
        seed = derive_seed(self._seed, len(self._transcript.turns), index)
        agent = _Agent(self._scene, self._delegate, call.subagent, seed, memory=self._scene.memory)
        budget = self._budget
        await agent.run(min(steps, budget.subagent_steps), tokens, budget.subagent_seconds)
        if call.subagent.stop_reason is StopReason.OUTAGE:
            raise Outage(call.subagent.error)
        report_back(call, call.subagent)


def _fitted(result: str, limit: int) -> str:
    """Cut visibly, and without lone surrogates, which neither a tokenizer nor a trace takes."""
    kept = result[:limit].encode(errors="replace").decode()
    return f"{kept}… [cut: {len(result) - limit} more characters]" if result[limit:] else kept


def _describe(error: Exception) -> str:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return _fitted(text, MAX_ERROR_LENGTH)
