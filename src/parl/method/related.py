"""Related systems' terms of one episode alone. docs/reference/papers.md credits them."""

from parl.episode import StopReason, Transcript

_MOST_ACCELERATION = 0.2
_CYCLE, _ACCURACY_UPDATES = 10, 8


def r_format(orchestrator: Transcript) -> float:
    """ParallelSearch's: whether every call could be read and the episode ended in an answer."""
    return float(r_structure(orchestrator) == 1)


def r_structure(orchestrator: Transcript) -> float:
    """PARA-GRPO's: the share of structural places that are right, each call and the ending."""
    places = [not call.malformed for call in orchestrator.calls]
    places.append(orchestrator.stop_reason is StopReason.ANSWERED)
    return sum(places) / len(places)


def r_decomposition(orchestrator: Transcript, splittable: bool) -> float:
    """ParallelSearch's: for splitting in the first turn just those tasks that can be split."""
    first = orchestrator.turns[:1]
    branches = sum(
        bool(call.subagent) or not (call.failed or call.is_delegation)
        for turn in first
        for call in turn.parts
    )
    if splittable:
        return 0.45 if branches > 1 else 0.0
    return 0.0 if branches > 1 else 0.15


def r_search_count(orchestrator: Transcript, one_is_enough: bool) -> float:
    """ParallelSearch's: for one turn of calls where that is enough, and else for two or more."""
    searches = sum(bool(turn.calls) for turn in orchestrator.turns)
    miss = searches - 1 if one_is_enough else min(searches, 2) - 2
    return 0.35 * (1 - abs(miss))


def r_acceleration(orchestrator: Transcript, correct: bool) -> float:
    """ThreadWeaver's: the share of a correct episode's tokens that lay off the critical path."""
    if not (correct and orchestrator.total_tokens):
        return 0.0
    return min(1 - orchestrator.critical_tokens / orchestrator.total_tokens, _MOST_ACCELERATION)


def r_alternating(orchestrator: Transcript, correct: bool, update: int) -> float:
    """Parallel-R1's: ±1, but 1.2 for parallel work in the last two of every ten updates."""
    if not correct:
        return -1.0
    is_parallel = any(len(turn.subagents) > 1 for turn in orchestrator.turns)
    return 1.2 if is_parallel and (update - 1) % _CYCLE >= _ACCURACY_UPDATES else 1.0
