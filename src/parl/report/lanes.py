"""An episode laid out as a timeline, with a lane for each agent, in steps and in seconds."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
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
    after: dict[int, Transcript] = {}  # by a sub-agent, the one whose end it had to wait for
    for agent in agents:
        step = starts[id(agent)]
        for turn in agent.turns:
            starts |= {id(turn): step} | {id(child): step + 1 for child in turn.subagents}
            for child, earlier in _in_series(turn):
                starts[id(child)] = starts[id(earlier)] + earlier.critical_steps
                after[id(child)] = earlier
            step += turn.critical_steps

    def with_earlier(path: Iterator[int]) -> set[int]:
        found = set(path)
        for child in reversed(after):
            found |= {id(after[child])} if child in found else set()
        return found

    in_steps = with_earlier(
        _waited_for(
            top,
            lambda agent: starts[id(agent)] + agent.critical_steps,
            lambda turn: starts[id(turn)] + 1,
        )
    )
    in_seconds = with_earlier(_waited_for(top, _last_seconds, own_seconds))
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


def _in_series(turn: Turn) -> Iterator[tuple[Transcript, Transcript]]:
    """A program may ask one worker after another. Each such one comes with the one before it."""
    agents = sorted((own for own in turn.subagents if own.turns), key=lambda a: a.turns[0].started)
    if not turn.critical_path or turn.critical_steps <= 1 + max(
        (agent.critical_steps for agent in agents), default=0
    ):
        return
    running: list[tuple[float, int]] = []
    ends: list[int] = []  # in steps
    longest = None  # of those that have ended
    for number, agent in enumerate(agents):
        while running and running[0][0] <= agent.turns[0].started:
            ended = heappop(running)[1]
            longest = ended if longest is None or ends[ended] > ends[longest] else longest
        ends.append(agent.critical_steps + (0 if longest is None else ends[longest]))
        heappush(running, (agent.turns[-1].ended, number))
        if longest is not None:
            yield agent, agents[longest]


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
