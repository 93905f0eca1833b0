"""One agent while it runs: it takes turns, and the calls of each turn run concurrently."""

import asyncio
import math
import time
from contextlib import nullcontext
from dataclasses import dataclass, field

from parl.episode import Call, StopReason, Transcript, Turn
from parl.errors import Halt, Outage
from parl.swarm.allowance import Allowance
from parl.swarm.background import Background, Moment
from parl.swarm.budget import ANSWER_NOW
from parl.swarm.causes import Cause
from parl.swarm.engine import ContextFull, Sampling
from parl.swarm.environment import Opener, opened
from parl.swarm.event_loop import in_own_task, task_group
from parl.swarm.memory import SharedMemory
from parl.swarm.notebook import Notebook, Waves
from parl.swarm.references import References
from parl.swarm.role import Role
from parl.swarm.roster import Headcount, Roster, all_down, collect
from parl.swarm.seeds import derive_seed
from parl.swarm.team import Team
from parl.swarm.tools import Sourced, ToolContext, ToolError, describe, fitted
from parl.swarm.workspace import SwarmTool, TurnWork, Workspace

_MOST_REPEATS = 20  # turns in a row without a new call or result


@dataclass(frozen=True)
class EpisodeState:
    """What the agents of one episode have in common."""

    team: Team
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
        deadlines: tuple[asyncio.Timeout, ...] = (),
    ) -> None:
        """`deadlines` are those of the agents above it."""
        self._deadlines = deadlines
        self._state, self._team = state, state.team
        self._budget, self._latency = state.team.budget, role.latency or state.team.latency
        self._role, self._level = role, level
        self._tools = state.team.tools_of(role, level)
        self._ordinary = {
            tool.name: tool for tool in self._tools if not isinstance(tool, SwarmTool)
        }
        self._swarm_tools = {tool.name: tool for tool in self._tools if isinstance(tool, SwarmTool)}
        names = [tool.name for tool in self._tools]
        grammars = (tool.turn_grammar(transcript.prompt, names) for tool in role.tools)
        self._grammar = next(filter(None, grammars), None)
        self._transcript = transcript
        self._seed = seed
        self._environment = environment
        self._memory = state.memory if level else None
        self._seen: set[str] = set()
        self._repeats = self._input_tokens = 0

    async def run(self, left: Allowance, seconds: float) -> None:
        transcript = self._transcript
        deadline = asyncio.timeout(seconds)
        self._deadlines += (deadline,)
        # Most sub-agents can start no tasks, and there may be thousands of them.
        tasks = task_group() if self._swarm_tools else nullcontext(asyncio.TaskGroup())
        try:
            async with deadline, tasks as group:
                self._workspace = self._new_workspace(group)
                try:
                    transcript.stop_reason = await self._converse(left)
                finally:  # no task outlives the agent that started it
                    self._workspace.background.cancel_all()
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
                transcript.error = Cause(describe(error), Cause.of(error).loggable)
        finally:
            # With no reason yet, it was stopped from above: by a deadline, or by another's failure.
            is_late = not self._level or any(own.expired() for own in self._deadlines)
            stopped = StopReason.TIME_BUDGET if is_late else StopReason.CANCELLED
            transcript.stop_reason = transcript.stop_reason or stopped
            for agent in transcript.subagents:  # one that never began
                agent.stop_reason = agent.stop_reason or transcript.stop_reason
            for call in (*transcript.calls, *transcript.parts):
                if call.result is None:
                    call.fail(f"not finished: the agent stopped ({transcript.stop_reason})")

    def _new_workspace(self, group: asyncio.TaskGroup) -> Workspace:
        state, team, transcript = self._state, self._team, self._transcript
        return Workspace(
            transcript,
            list(self._ordinary),
            self._budget.result_chars,
            Roster(state.headcount, team.system_prompts, team.default_prompt),
            Notebook(self._role.waves or Waves()),
            References(team.row_references),
            Background(transcript, group, state.progress, team.serves_users),
        )

    async def _converse(self, left: Allowance) -> StopReason:
        background = self._workspace.background
        while not (reason := left.spent):
            in_time = left.modelled_seconds * self._latency.output_rate
            turn = await self._take_turn(
                math.ceil(min(left.tokens, self._budget.turn_tokens, in_time))
            )
            for_calls = left.after(turn)
            if not turn.calls:
                self._transcript.answer = self._answer_in(turn)
                if not turn.cut_off:
                    return StopReason.ANSWERED
                return for_calls._replace(steps=1).spent or turn.cut_off
            called = filter(None, (self._swarm_tools.get(call.name) for call in turn.calls))
            if self._state.headcount.exhausted and any(tool.starts_subagents for tool in called):
                return StopReason.SUBAGENT_BUDGET
            held = background.held_tokens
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
            left = left.after(turn).without(background.held_tokens - held)
            if self._budget.warns and left.steps == 1 and not left.spent:
                turn.calls[-1].result = f"{turn.calls[-1].result}{ANSWER_NOW}"
            if looping := self._looping(turn):
                return left.spent or looping
        return reason

    def _answer_in(self, turn: Turn) -> str:
        if any(tool.has_references for tool in self._swarm_tools.values()):
            return self._workspace.references.expand(turn.text.strip())
        return turn.text

    def _looping(self, turn: Turn) -> StopReason | None:
        team, known = self._team, len(self._seen)
        self._input_tokens += turn.input_tokens
        if team.stops_repeating:
            self._seen.update(repr((call.name, call.arguments, call.result)) for call in turn.calls)
            self._repeats = self._repeats + 1 if len(self._seen) == known else 0
        if self._repeats >= _MOST_REPEATS:
            return StopReason.STEP_BUDGET
        return StopReason.TOKEN_BUDGET if self._input_tokens >= team.max_input_tokens else None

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
        role, transcript, notebook = self._role, self._transcript, self._workspace.notebook
        while True:
            try:
                turn = await role.engine.next_turn(transcript, self._tools, sampling)
            except ContextFull:
                if role.drops_results and notebook.make_room(transcript):
                    continue
                raise
            is_cut = turn.cut_off is StopReason.CONTEXT_FULL
            if not (is_cut and role.drops_results and notebook.make_room(transcript)):
                return turn

    async def _run_calls(self, turn: Turn, left: Allowance) -> None:
        work, references = self._begin(turn), self._workspace.references
        waits = [bool(work.tool_calls) * self._latency.tool_seconds]
        if work.tool_calls:
            references.forget_whole()
        try:
            if len(work.tool_calls) == len(turn.calls) == 1 and not (turn.subagents or work.wait):
                await in_own_task(self._run_tool(work.tool_calls[0]))
            else:
                async with task_group() as group:
                    for call in work.tool_calls:
                        group.create_task(self._run_tool(call))
                    if turn.subagents:  # no tool has begun yet, so none is a table's worker
                        self._start_subagents(turn, left, group)
                    if work.wait:
                        waits.append(await work.wait())
        finally:
            waits += [agent.modelled_seconds for agent in turn.waited_for]
            turn.modelled_seconds += max(waits)
        if self._workspace.roster.started > 1 and (cause := all_down(self._transcript)):
            raise Outage(cause)
        if ran := set(map(id, work.tool_calls)):
            references.results = [call for call in turn.calls if id(call.parts[0]) in ran]
        for finish in work.afterwards:
            finish()

    def _begin(self, turn: Turn) -> TurnWork:
        """Find what the calls ask for, and refuse those that cannot run."""
        work = self._workspace.work = TurnWork()
        first = {name for name, tool in self._swarm_tools.items() if tool.goes_first}
        limit = self._role.calls_per_turn
        for call in sorted(turn.calls, key=lambda call: call.name not in first):
            if call.failed:
                continue
            try:
                if tool := self._swarm_tools.get(call.name):
                    tool.begin(call, self._workspace)
                    continue
                if call.name not in self._ordinary:
                    raise ToolError(f"no tool is named {call.name!r}")
                if limit is not None and len(work.tool_calls) >= limit:
                    raise ToolError(f"not run: the limit is {limit} per turn")
                work.tool_calls.append(call)
            except ToolError as error:
                call.fail(describe(error))
        return work

    async def _run_tool(self, call: Call) -> None:
        tool, limit = self._ordinary[call.name], self._budget.result_chars
        try:
            result = await tool.answer(call, self._state.tool_context, self._environment)
            call.result = fitted(result, limit)
            self._workspace.references.keep_whole(call, result)
            if isinstance(result, Sourced):
                call.sources = result.sources_within(limit)
        except ToolError as error:
            call.fail(describe(error))

    def _start_subagents(self, turn: Turn, left: Allowance, group: asyncio.TaskGroup) -> None:
        each = left.for_each_subagent(turn, self._budget)
        goes_on = any(call.is_background for call in turn.calls)
        now = Moment().after(self._transcript) if goes_on else Moment()
        for index, call in enumerate(turn.parts):
            if not call.subagent:
                continue
            seed = derive_seed(self._seed, len(self._transcript.turns), index)
            if call.is_background:
                running = self._run_subagent(call.subagent, seed, each)
                self._workspace.background.start(call, running, now, each.tokens)
            else:
                group.create_task(self._run_assignment(call, seed, each))

    async def _run_assignment(self, call: Call, seed: int, left: Allowance) -> None:
        assert call.subagent
        await self._run_subagent(call.subagent, seed, left)
        collect(call, call.subagent, self._team.serves_users)

    async def _run_subagent(self, transcript: Transcript, seed: int, left: Allowance) -> None:
        state, level = self._state, self._level + 1
        role = self._team.role_of(transcript.name)
        opener = state.own_environment if level == 1 else None
        try:
            async with opened(opener, self._budget.tool_seconds) as own:
                environment = own if opener else self._environment
                agent = Agent(state, role, transcript, seed, environment, level, self._deadlines)
                await agent.run(left, self._budget.subagent_seconds)
        except Outage as outage:
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, Cause.of(outage)
