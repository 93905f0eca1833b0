"""Forking at the decision: a group compares delegating with working alone, from the same point.

A policy that seldom delegates then still compares both ways on most tasks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from parl.config.settings import Settings
from parl.episode import Transcript, Turn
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
from parl.train.algorithm import SwarmAlgorithm

# So many openings of the deciding turn are drawn, of so many tokens, to find the other choice.
_OPENINGS, _OPENING_TOKENS = 16, 16


class ForkAtTheDecision(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.signal.fork == "decision"

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        sample = partial(forked, at_the_decision)
        return [replace(usual, sample=sample) for usual in super().requests(tasks, seed, update)]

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
        if len(transcript.turns) == self.at:
            sampling = replace(sampling, seed=await self._fitting_seed(transcript, tools, sampling))
        return await self.engine.next_turn(transcript, tools, sampling)

    async def _fitting_seed(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> int:
        """With the same seed, the whole turn begins as its opening did."""
        short = replace(sampling, max_tokens=min(sampling.max_tokens, _OPENING_TOKENS))
        seeds = [derive_seed(sampling.seed, number) for number in range(_OPENINGS)]
        openings = await gather(
            self.engine.next_turn(transcript, tools, replace(short, seed=seed)) for seed in seeds
        )
        pairs = zip(seeds, map(_begins_to_delegate, openings), strict=True)
        return next((seed for seed, does in pairs if does == self.delegates), sampling.seed)


def _begins_to_delegate(opening: Turn) -> bool:
    return any(name in opening.text for name in DELEGATION_TOOLS)
