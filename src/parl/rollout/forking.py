"""A group whose later episodes branch off its first one, and share its turns up to there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from parl.episode import Call, Transcript, Turn
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.loop import AgentLoop
from parl.swarm.tools import Tool


def at_the_decision(swarm: AgentLoop, trunk: Transcript, count: int) -> list[AgentLoop]:
    """At the first turn that delegated; without one, at the turn with the least likely token."""
    ranks = [-math.inf if it.subagents else min(it.logprobs or [0.0]) for it in trunk.turns]
    at = min(range(len(ranks)), key=ranks.__getitem__, default=0)
    return [_branch(swarm, trunk.turns[:at])] * count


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


def _branch(swarm: AgentLoop, shared: Sequence[Turn]) -> AgentLoop:
    top = swarm.orchestrator
    return replace(swarm, orchestrator=replace(top, engine=_Replaying(top.engine, shared)))


@dataclass(frozen=True)
class _Replaying:
    """The shared turns' calls run again, so that the loop has the state that they left."""

    engine: ChatEngine
    shared: Sequence[Turn]

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        done = len(transcript.turns)
        if done < len(self.shared):
            turn = self.shared[done]
            return replace(turn, calls=list(map(_not_yet_run, turn.calls)), kept_turns=None)
        return await self.engine.next_turn(transcript, tools, sampling)


def _not_yet_run(call: Call) -> Call:
    return replace(call) if call.malformed else Call(call.name, call.arguments, id=call.id)
