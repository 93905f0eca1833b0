"""A group whose later episodes branch off its first one, and share its turns up to there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from parl.episode import Call, Episode, Transcript, Turn
from parl.rollout.groups import RunEpisode
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.event_loop import gather
from parl.swarm.loop import AgentLoop
from parl.swarm.tools import Tool

# Gives so many swarms that branch off the first episode, the trunk.
Branching = Callable[[AgentLoop, Transcript, int], list[AgentLoop]]


async def forked(
    branching: Branching, swarm: AgentLoop, seeds: Sequence[int], run: RunEpisode
) -> list[Episode]:
    trunk = await run(swarm, seeds[0])
    swarms = branching(swarm, trunk.orchestrator, len(seeds) - 1)
    branches = await gather(map(run, swarms, seeds[1:]))
    for branch in branches:  # one that was cut short is rewarded against its trunk's budget
        branch.step_budget = trunk.step_budget
    return [trunk, *branches]


def replaying(swarm: AgentLoop, shared: Sequence[Turn]) -> AgentLoop:
    """It begins with these turns. Their calls run again, to leave the same state behind."""
    return with_engine(swarm, _Replaying(swarm.orchestrator.engine, shared))


def with_engine(swarm: AgentLoop, engine: ChatEngine) -> AgentLoop:
    return replace(swarm, orchestrator=replace(swarm.orchestrator, engine=engine))


@dataclass(frozen=True)
class _Replaying:
    engine: ChatEngine
    shared: Sequence[Turn]

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        if len(transcript.turns) >= len(self.shared):
            return await self.engine.next_turn(transcript, tools, sampling)
        turn = self.shared[len(transcript.turns)]
        return replace(turn, calls=list(map(_not_yet_run, turn.calls)), kept_turns=None)


def _not_yet_run(call: Call) -> Call:
    return replace(call) if call.malformed else Call(call.name, call.arguments, id=call.id)
