"""The terms of the reward, each from 0 to 1."""

import json
from collections.abc import Iterator

from parl.episode import StopReason, Transcript


def r_parallel(orchestrator: Transcript, cap: int) -> float:
    """Pays for starting sub-agents, up to `cap` of them. It counters serial collapse."""
    return min(sum(1 for _ in _with_own_assignment(orchestrator)), cap) / cap


def r_finish(orchestrator: Transcript) -> float:
    """The share of sub-agents that finished real work. It counters spurious parallelism.

    Real work ends in a reply and has a successful tool call that no earlier sub-agent made.
    """
    finished = 0
    made_before: set[tuple[str, str]] = set()
    for agent in _with_own_assignment(orchestrator):
        if agent.stop_reason is not StopReason.ANSWERED or not (agent.answer or "").strip():
            continue
        made = {
            (call.name, json.dumps(call.arguments, sort_keys=True))
            for call in agent.calls
            if not call.failed
        }
        finished += not made <= made_before
        made_before |= made
    return finished / max(len(orchestrator.subagents), 1)


def r_steps(orchestrator: Transcript, score: float, budget: int) -> float:
    """The unused share of the step budget, scaled by the score so that giving up earns nothing."""
    return score * max(1 - orchestrator.critical_steps / budget, 0.0)


def _with_own_assignment(orchestrator: Transcript) -> Iterator[Transcript]:
    """The sub-agents whose assignment is neither empty nor a repeat."""
    seen = {""}
    for agent in orchestrator.subagents:
        assignment = " ".join(agent.prompt.casefold().split())
        if assignment not in seen:
            seen.add(assignment)
            yield agent
