"""An episode laid out as a timeline, with a lane for each agent, in steps and in seconds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from parl.episode import Transcript, Turn


class Lane(NamedTuple):
    agent: Transcript
    parent: int | None  # the number of the lane that started it
    began: float  # in seconds
    steps: list[int]  # its turns' places among the critical steps, from 0
    is_critical: bool  # in steps
    is_critical_in_seconds: bool


def lanes_of(top: Transcript) -> list[Lane]:
    """In the order of `walk`."""
    agents = list(top.walk())
    parents = {
        id(child): number for number, agent in enumerate(agents) for child in agent.subagents
    }
    began = {id(child): t.ended for agent in agents for t in agent.turns for child in t.subagents}
    starts: dict[int, int] = {id(top): 0}  # of agents and of turns
    for agent in agents:
        step = starts[id(agent)]
        for turn in agent.turns:
            starts |= {id(turn): step} | {id(child): step + 1 for child in turn.subagents}
            step += turn.critical_steps

    in_steps = set(
        _waited_for(
            top,
            lambda agent: starts[id(agent)] + agent.critical_steps,
            lambda turn: starts[id(turn)] + 1,
        )
    )
    in_seconds = set(_waited_for(top, _last_seconds, own_seconds))
    return [
        Lane(
            agent,
            parents.get(id(agent)),
            began.get(id(agent), 0.0),
            [starts[id(turn)] for turn in agent.turns],
            id(agent) in in_steps,
            id(agent) in in_seconds,
        )
        for agent in agents
    ]


def own_seconds(turn: Turn) -> float:
    """When it had been written and its tools had answered, without any wait for sub-agents."""
    tools = (call.seconds for call in turn.parts if not call.is_delegation)
    return turn.ended + max(tools, default=0.0)


def _last_seconds(agent: Transcript) -> float:
    return max(
        (own_seconds(turn) for member in agent.walk() for turn in member.turns[-1:]), default=0.0
    )


def _waited_for(
    agent: Transcript, end_of: Callable[[Transcript], float], own_end: Callable[[Turn], float]
) -> Iterator[int]:
    """The critical path's agents, found from the end. A path that enters a started task comes out
    at the turn that started it, and so passes by the waits in between."""
    yield id(agent)
    began = {
        id(child): number for number, turn in enumerate(agent.turns) for child in turn.subagents
    }
    tasks = [call.subagent for call in agent.calls if call.subagent and call.is_background]
    at = len(agent.turns) - 1
    while at >= 0:
        turn = agent.turns[at]
        awaited = [*turn.waited_for, *(tasks[n - 1] for call in turn.calls for n in call.awaited)]
        if awaited and end_of(last := max(awaited, key=end_of)) > own_end(turn):
            yield from _waited_for(last, end_of, own_end)
            at = began[id(last)]
        at -= 1
