"""An episode laid out as a timeline, with a lane for each agent."""

from collections.abc import Iterator
from typing import NamedTuple

from parl.episode import Transcript


class Lane(NamedTuple):
    """An agent's place in a timeline whose columns are critical steps."""

    agent: Transcript
    steps: list[int]  # of its turns, counted from 0
    is_critical: bool


def lanes_of(orchestrator: Transcript) -> Iterator[Lane]:
    starts = {id(orchestrator): (0, True)}
    for agent in orchestrator.walk():
        (step, is_critical), steps = starts[id(agent)], []
        tasks = [call.subagent for call in agent.calls if call.subagent and call.is_background]
        for turn in agent.turns:
            steps.append(step)
            starts |= {id(it): (step + 1, False) for it in turn.subagents}
            step += turn.critical_steps
            got = [tasks[n - 1] for call in turn.calls if call.waited_steps for n in call.awaited]
            for it in (*turn.waited_for, *got):
                if (first := starts[id(it)][0]) + it.critical_steps == step:
                    starts[id(it)] = first, is_critical
                    break
        yield Lane(agent, steps, is_critical)
