"""Answering one rollout's requests within its budget. It all runs on the gateway's loop."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from itertools import count

from parl.episode import StopReason, Transcript, Turn
from parl.errors import Halt, Outage
from parl.program.exchanges import Exchange, Exchanges, Path
from parl.program.paths import Paths
from parl.program.tree import lead_turns
from parl.swarm.allowance import Allowance
from parl.swarm.budget import Budget
from parl.swarm.causes import Cause
from parl.swarm.engine import ContextFull
from parl.swarm.event_loop import on_loop
from parl.swarm.latency import Latency
from parl.swarm.role import Role
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import describe
from parl.wire.chats import Chat
from parl.wire.guards import Refusal, too_long
from parl.wire.replies import Output

# A new conversation's first reply waits until no other has begun for so many of the loop's ticks.
_QUIET_TICKS = 10


class Recorder:
    def __init__(
        self,
        top: Transcript,
        lead: str,
        role_of: Callable[[str], Role],
        budget: Budget,
        latency: Latency,
        seed: int,
        tick: Callable[[], Awaitable[bool]],
    ) -> None:
        """It is made on the engines' loop. `tick` takes longer when the programs are busy, and is
        false if their loop is blocked."""
        self._top, self._lead, self._role_of = top, lead, role_of
        self._budget, self._latency, self._seed, self._tick = budget, latency, seed, tick
        self._engines_loop = asyncio.get_running_loop()
        self._exchanges, self._moments = Exchanges(), count()
        self._start = self._last_active = time.monotonic()
        self._paths = Paths(lead, latency.tool_seconds)
        self._workers = self._tokens = self._quiet_ticks = 0
        self._tokens_at_lead = 0  # when the lead's last turn ended
        self._holding: asyncio.Task[None] | None = None
        self._all_begun = asyncio.Event()
        self.stopped = asyncio.Event()
        self.halt: Halt | None = None

    @property
    def idle_seconds(self) -> float:
        is_busy = any(one.listeners for one in self._exchanges.all)
        return 0.0 if is_busy else time.monotonic() - self._last_active

    @property
    def roles_asked(self) -> list[str]:
        return list(dict.fromkeys(one.role for one in self._exchanges.all))

    async def answer(self, role: str, chat: Chat, is_retry: bool) -> Output:
        self._check_running()
        exchange = self._exchanges.of(role, chat, is_retry, next(self._moments))
        if not exchange.work:
            exchange.work = asyncio.create_task(self._reply(exchange))
            exchange.work.add_done_callback(lambda work: work.cancelled() or work.exception())
        exchange.listeners += 1
        try:  # the work goes on if the client leaves, for it may try again
            output = await asyncio.shield(exchange.work)
        finally:
            exchange.listeners -= 1
            self._last_active = time.monotonic()
        exchange.is_delivered = True
        return output

    def stop(self, reason: StopReason, error: str | None = None) -> None:
        if not self.stopped.is_set():
            self._top.stop_reason, self._top.error = reason, error
            self.stopped.set()

    def close(self) -> None:
        """Write the transcript."""
        self.stop(StopReason.CANCELLED)
        for work in filter(None, [self._holding, *(one.work for one in self._exchanges.all)]):
            work.cancel()
        top, budget = self._top, self._budget
        top.turns = lead_turns(self._exchanges.all, self._latency.tool_seconds)
        if top.turns and (opening := top.turns[0].opening):
            top.system_prompt = opening.system_prompt
        last = self._paths.last_on_top
        if top.stop_reason is StopReason.ANSWERED and last and last.cut_off and not last.calls:
            left = self._left_at(last.ends, budget.tokens - self._tokens)
            top.stop_reason = left._replace(steps=1).spent or last.cut_off

    def _left_at(self, place: Path, tokens: int) -> Allowance:
        whole = Allowance.of(self._budget)
        return Allowance(whole.steps - place.steps, tokens, whole.modelled_seconds - place.seconds)

    async def _reply(self, exchange: Exchange) -> Output:
        self._paths.begin(exchange)
        left = self._left_at(exchange.begins, self._budget.tokens - self._tokens)
        left = left if exchange.is_on_top else self._share(exchange, left)
        if left.spent:
            raise self._refuse(exchange, left.spent, ends_all=exchange.is_on_top)
        is_first_of_all = exchange.is_on_top and not self._paths.last_on_top
        holding = None if exchange.parent or is_first_of_all else self._hold(exchange)
        try:
            turn = await self._take_turn(exchange, self._role_of(exchange.role), left)
        except ContextFull:  # the program may cut its history and ask again
            raise self._refuse(exchange, StopReason.CONTEXT_FULL, ends_all=False) from None
        except Exception as error:
            self.halt = self.halt or (error if isinstance(error, Halt) else None)
            if isinstance(error, Outage):
                self.stop(StopReason.OUTAGE, Cause.of(error))
            self.stop(StopReason.ERROR, Cause(describe(error), Cause.of(error).loggable))
            raise self._refuse(exchange, StopReason.OUTAGE, ends_all=True) from None
        self._tokens += turn.tokens
        self._exchanges.note_reply(exchange, turn, output := exchange.chat.output(turn))
        if holding:
            await asyncio.shield(holding)
        exchange.answered = next(self._moments)
        self._paths.end(exchange)
        if exchange.is_on_top:
            self._tokens_at_lead = self._tokens
        if self._tokens > self._budget.tokens:  # by workers that ran together
            self.stop(StopReason.TOKEN_BUDGET)
        return output

    def _share(self, exchange: Exchange, left: Allowance) -> Allowance:
        """Of the tokens, an equal one for each of the lead's calls, as in our own loop."""
        budget, last = self._budget, self._paths.last_on_top
        earlier = [one for one in exchange.first.conversation if one.turn and not one.is_on_top]
        self._workers += not earlier
        if self._workers > budget.subagents:
            raise self._refuse(exchange, StopReason.SUBAGENT_BUDGET, ends_all=True)
        share = (budget.tokens - self._tokens_at_lead) // max(len(last.calls) if last else 1, 1)
        own = budget.subagent_tokens or budget.tokens
        for one in earlier:
            used = one.ends.tokens - one.begins.tokens
            own, share = own - used, share - used * (not last or one.answered > last.answered)
        steps = min(left.steps, budget.subagent_steps - len(earlier))
        return left._replace(steps=steps, tokens=min(own, share))

    def _hold(self, exchange: Exchange) -> "asyncio.Task[None]":
        """Workers that were started together then overlap, however quick the model is."""
        self._quiet_ticks = 0
        if not self._holding or self._holding.done():
            self._all_begun.clear()
            self._holding = asyncio.create_task(self._until_quiet())
        caller = exchange.serves and exchange.serves[0]
        if caller and caller.is_on_top and len(caller.served) == len(caller.calls) > 1:
            self._all_begun.set()
        return self._holding

    async def _until_quiet(self) -> None:
        all_begun = asyncio.create_task(self._all_begun.wait())
        try:
            while self._quiet_ticks < _QUIET_TICKS and not all_begun.done():
                self._quiet_ticks += 1
                tick = asyncio.ensure_future(self._tick())
                await asyncio.wait([tick, all_begun], return_when=asyncio.FIRST_COMPLETED)
                if tick.done() and not tick.result():
                    break
        finally:
            all_begun.cancel()

    async def _take_turn(self, exchange: Exchange, role: Role, left: Allowance) -> Turn:
        latency, first = role.latency or self._latency, exchange.first
        number = len(first.conversation) - 1
        seed = derive_seed(self._seed, number)
        if first is not self._exchanges.all[0] or first.role != self._lead:
            place = first.key.hex(), self._exchanges.equals_before(first), number
            seed = derive_seed(self._seed, *place)
        in_time = left.modelled_seconds * latency.output_rate
        most = math.ceil(min(left.tokens, self._budget.turn_tokens, in_time))
        sampling, started = exchange.chat.sampling(most, role.temperature, seed), time.monotonic()
        asking = role.engine.next_turn(exchange.before, exchange.chat.tools, sampling)
        turn = await on_loop(self._engines_loop, asking)
        turn.started, turn.ended = started - self._start, time.monotonic() - self._start
        turn.modelled_seconds = latency.of_turn(exchange.before, turn)
        turn.trainable = role.trainable
        return turn

    def _refuse(self, exchange: Exchange, reason: StopReason, ends_all: bool) -> Refusal:
        exchange.refusal, exchange.answered = reason, next(self._moments)
        self._paths.end(exchange)
        if ends_all:
            self.stop(reason)
        stopped = Refusal(400, f"the agent was stopped ({reason})", reason)
        return too_long() if reason is StopReason.CONTEXT_FULL else stopped

    def _check_running(self) -> None:
        if self.stopped.is_set():
            raise Refusal(410, f"this rollout has ended ({self._top.stop_reason})", "rollout_ended")
