"""A group whose later episodes branch off its first one, and share its turns up to there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from parl.episode import Call, Transcript, Turn
from parl.swarm.delegation import DELEGATION_TOOLS
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.event_loop import gather
from parl.swarm.loop import AgentLoop
from parl.swarm.seeds import derive_seed
from parl.swarm.tools import Tool

# So many openings of the deciding turn are drawn, of so many tokens, to find the other choice.
_OPENINGS, _OPENING_TOKENS = 16, 16


def at_the_decision(swarm: AgentLoop, trunk: Transcript, count: int) -> list[AgentLoop]:
    """At the first turn that delegated, or else at the start. Half the group decides otherwise.

    A policy that seldom delegates then still compares both ways on most tasks.
    """
    at = next((number for number, turn in enumerate(trunk.turns) if turn.subagents), 0)
    if not (swarm.subagent and swarm.budget.subagents):
        return [swarm] * count
    others = (count + 1) // 2
    choices = [not trunk.subagents] * others + [bool(trunk.subagents)] * (count - others)
    return [_branch(swarm, trunk.turns[:at], delegates) for delegates in choices]


def early_exits(swarm: AgentLoop, trunk: Transcript, count: int) -> list[AgentLoop]:
    """Made to answer after each of the trunk's waves but its last, spread evenly (S-GRPO).

    The rest of the group starts afresh.
    """
    waves = range(1, len(trunk.turns) - 1)
    kept = min(count, len(waves))
    exits = []
    for at in (waves[number * len(waves) // kept] for number in range(kept)):
        steps = sum(turn.critical_steps for turn in trunk.turns[:at]) + 1
        budget = swarm.budget.model_copy(update={"critical_steps": steps, "warns": True})
        exits.append(replace(_branch(swarm, trunk.turns[:at]), budget=budget))
    return exits + [swarm] * (count - kept)


def _branch(swarm: AgentLoop, shared: Sequence[Turn], delegates: bool | None = None) -> AgentLoop:
    engine = _Replaying(swarm.orchestrator.engine, shared, delegates)
    return replace(swarm, orchestrator=replace(swarm.orchestrator, engine=engine))


@dataclass(frozen=True)
class _Replaying:
    """The shared turns' calls run again, so that the loop has the state that they left."""

    engine: ChatEngine
    shared: Sequence[Turn]
    delegates: bool | None  # what is wanted of the turn after those

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        done = len(transcript.turns)
        if done < len(self.shared):
            turn = self.shared[done]
            return replace(turn, calls=list(map(_not_yet_run, turn.calls)), kept_turns=None)
        if done == len(self.shared) and self.delegates is not None:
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


def _not_yet_run(call: Call) -> Call:
    return replace(call) if call.malformed else Call(call.name, call.arguments, id=call.id)
