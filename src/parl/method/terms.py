"""PARL's two auxiliary terms, and ours that stay when those are annealed away."""

import json
import math
from collections.abc import Container, Iterator

from parl.episode import StopReason, Transcript, Turn


def r_parallel(orchestrator: Transcript, cap: int) -> float:
    """Pays for starting sub-agents, up to `cap` of them. It counters serial collapse."""
    return min(sum(1 for _ in _with_own_assignment(orchestrator)), cap) / cap


def r_finish(orchestrator: Transcript) -> float:
    """The share of sub-agents that finished real work. It counters spurious parallelism."""
    return sum(1 for _ in _with_real_work(orchestrator)) / max(len(orchestrator.descendants), 1)


def idle_subagents(orchestrator: Transcript) -> int:
    """Those that `r_finish` does not count."""
    return len(orchestrator.descendants) - sum(1 for _ in _with_real_work(orchestrator))


def r_steps(orchestrator: Transcript, score: float, budget: int) -> float:
    """The unused share of the step budget, scaled by the score so that giving up earns nothing."""
    return score * max(1 - orchestrator.critical_steps / max(budget, 1), 0.0)


def r_seconds(orchestrator: Transcript, score: float, scale: float) -> float:
    """The score, less the more modelled seconds it took: nothing is left at `scale` seconds.

    The logarithm makes halving the time worth about as much on a quick task as on a slow one.
    """
    return score * max(1 - math.log1p(orchestrator.modelled_seconds) / math.log1p(scale), 0.0)


def r_cost(cost: float, score: float, scale: float) -> float:
    """The score, less the more the episode cost: nothing is left at `scale`."""
    return score * max(1 - cost / scale, 0.0)


def r_supported(share: float | None, score: float) -> float:
    """The share of values that were read, scaled by the score so that copying anything earns
    nothing. An answer that rightly gives no value has made none up."""
    return score * (1.0 if share is None else share)


def r_needless(orchestrator: Transcript, score: float, out_of_reach: Container[str] = ()) -> float:
    """Minus the score if a turn delegated work that one agent would have done in as few steps.

    It judges by the episode alone, so it needs no label that says which tasks can be split.
    `out_of_reach` names the tools that only sub-agents have: work with those had to be delegated.
    """
    useful = set(map(id, _with_real_work(orchestrator)))

    def saved_nothing(turn: Turn) -> bool:
        workers = [agent for agent in turn.subagents if id(agent) in useful]
        if any(call.name in out_of_reach for agent in workers for call in agent.parts):
            return False
        # Working alone, the orchestrator would have taken these turns, but for the replies.
        alone = sum(len(agent.turns) - 1 for agent in workers)
        alone += any(not (call.is_delegation or call.failed) for call in turn.calls)
        return bool(turn.subagents) and alone <= turn.critical_steps

    return -score if any(map(saved_nothing, orchestrator.turns)) else 0.0


def _with_real_work(orchestrator: Transcript) -> Iterator[Transcript]:
    """Real work ends in a reply and has a successful tool call that no earlier sub-agent made.

    Where a program gave a worker no tools, its reply is all the work that there is.
    """
    made_before: set[tuple[str, str]] = set()
    for agent in _with_own_assignment(orchestrator):
        if agent.stop_reason is not StopReason.ANSWERED or not (agent.answer or "").strip():
            continue
        made = {
            (call.name, json.dumps(call.arguments, sort_keys=True))
            for call in agent.calls
            if not call.failed
        }
        opening = agent.turns[0].opening if agent.turns else None
        if not made <= made_before or (opening and not opening.tools):
            yield agent
        made_before |= made


def _with_own_assignment(orchestrator: Transcript) -> Iterator[Transcript]:
    """The sub-agents whose assignment is neither empty nor a repeat."""
    seen = {""}
    for agent in orchestrator.descendants:
        assignment = " ".join(agent.prompt.casefold().split())
        if assignment not in seen:
            seen.add(assignment)
            yield agent
