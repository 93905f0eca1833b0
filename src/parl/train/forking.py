"""Forking at the decision: a group compares delegating with working alone, from the same point.

A policy that seldom delegates then still compares both ways on most tasks.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean

from parl.config.settings import Settings
from parl.episode import Transcript, Turn
from parl.method.reward import Reward
from parl.rollout.forking import forked, replaying, with_engine
from parl.rollout.groups import Group, RolloutRequest
from parl.rollout.metrics import delegation_rates
from parl.swarm.delegation import DELEGATION_TOOLS
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.event_loop import gather
from parl.swarm.loop import AgentLoop
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Tool
from parl.tasks.family import Task
from parl.train.algorithm import Credit, SwarmAlgorithm

# So many openings of the deciding turn are drawn, of so many tokens, to find the other choice.
_OPENINGS, _OPENING_TOKENS = 16, 16
_WHOLE_TURNS = 4  # of those that fit, so many are tried


class ForkAtTheDecision(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.signal.fork == "decision"

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        sample = partial(forked, at_the_decision)
        return [replace(usual, sample=sample) for usual in super().requests(tasks, seed, update)]

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        """The turn at which the episodes part gets the difference between the branches. Those
        before it get nothing, and those after it are compared within their branch."""
        credits = super().credit(task, rewards, advantages)
        at = _shared_turns([credit.agent for credit in credits])
        branches = defaultdict(list)
        for credit in credits:
            branches[tuple(map(_choice, credit.agent.turns[at : at + 1]))].append(credit)
        for branch in branches.values():
            baseline = mean(credit.advantage for credit in branch)
            for credit in branch:
                for turn in range(len(credit.bonuses)):
                    if turn != at:
                        credit.add(turn, -(credit.advantage if turn < at else baseline))
                for learning in (one for own in credit.subagents for one in own.learning()):
                    learning.advantage -= baseline
        return credits

    def after_update(self, groups: Sequence[Group]) -> dict[str, float]:
        trunks = [group[0] for group in groups]  # the others had no choice
        return super().after_update(groups) | delegation_rates(trunks)


def at_the_decision(swarm: AgentLoop, trunk: Transcript, count: int) -> list[AgentLoop]:
    """At the first turn that delegated, or else at the start. Half the group decides otherwise."""
    at = next((number for number, turn in enumerate(trunk.turns) if turn.subagents), 0)
    if not (swarm.subagent and swarm.budget.subagents):
        return [swarm] * count
    others = (count + 1) // 2
    choices = [not trunk.subagents] * others + [bool(trunk.subagents)] * (count - others)
    engines = (_Deciding(swarm.orchestrator.engine, at, delegates) for delegates in choices)
    return [replaying(with_engine(swarm, engine), trunk.turns[:at]) for engine in engines]


@dataclass(frozen=True)
class _Deciding:
    engine: ChatEngine
    at: int
    delegates: bool  # what is wanted of the turn with that number

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        is_deciding = len(transcript.turns) == self.at
        offered = {tool.name for tool in tools}
        for seed in await self._fitting_seeds(transcript, tools, sampling) if is_deciding else ():
            turn = await self.engine.next_turn(transcript, tools, replace(sampling, seed=seed))
            # A garbled turn does not delegate either, but it would make working alone look bad.
            is_sound = not turn.cut_off and all(
                call.name in offered and not call.failed for call in turn.calls
            )
            if is_sound and _delegates(turn) == self.delegates:
                return turn
        return await self.engine.next_turn(transcript, tools, sampling)

    async def _fitting_seeds(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> list[int]:
        """With the same seed, the whole turn begins as its opening did."""
        short = replace(sampling, max_tokens=min(sampling.max_tokens, _OPENING_TOKENS))
        seeds = [derive_seed(sampling.seed, number) for number in range(_OPENINGS)]
        openings = await gather(
            self.engine.next_turn(transcript, tools, replace(short, seed=seed)) for seed in seeds
        )
        pairs = zip(seeds, map(_delegates, openings), strict=True)
        return [seed for seed, does in pairs if does == self.delegates][:_WHOLE_TURNS]


def _delegates(turn: Turn) -> bool:
    """By its text, since an opening has no whole call yet."""
    return any(name in turn.text for name in DELEGATION_TOOLS)


def _choice(turn: Turn) -> str:
    if any(call.malformed for call in turn.calls):
        return "garbled"
    return "delegates" if _delegates(turn) else "alone"


def _shared_turns(agents: Sequence[Transcript]) -> int:
    columns = zip(*(agent.turns for agent in agents), strict=False)
    is_shared = [len({turn.text for turn in turns}) == 1 for turns in columns]
    return [*is_shared, False].index(False)
