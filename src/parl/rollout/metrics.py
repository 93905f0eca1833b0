"""Episodes boiled down to the numbers in `metrics.jsonl`."""

from collections.abc import Callable, Sequence
from statistics import fmean

from parl.episode import Call, Episode, StopReason
from parl.method.terms import idle_subagents

# What is measured of each episode, in training and in evaluation alike.
MEASURES: dict[str, Callable[[Episode], float]] = {
    "score": lambda episode: episode.score or 0.0,
    "critical_steps": lambda episode: episode.orchestrator.critical_steps,
    "modelled_seconds": lambda episode: episode.orchestrator.modelled_seconds,
    "total_steps": lambda episode: episode.orchestrator.total_steps,
    "critical_tokens": lambda episode: episode.orchestrator.critical_tokens,
    "total_tokens": lambda episode: episode.orchestrator.total_tokens,
    "context_tokens": lambda episode: len(episode.orchestrator.token_ids),
    "subagents": lambda episode: len(episode.orchestrator.descendants),
    "cost": lambda episode: episode.cost,
    "idle_subagents": lambda episode: idle_subagents(episode.orchestrator),
    "delegation_rate": lambda episode: bool(episode.orchestrator.subagents),
    "failed_calls": lambda episode: sum(call.failed for call in episode.orchestrator.parts),
    "tool_calls": lambda episode: sum(not call.is_delegation for call in episode.calls),
    "notes_admitted": lambda episode: sum(c.note.admitted for c in episode.calls if c.note),
    "notes_read": lambda episode: sum(bool(c.note.reads) for c in episode.calls if c.note),
}
# What an episode used up, whether or not it was scored.
USAGE: dict[str, Callable[[Episode], float]] = {
    "tool_calls": lambda episode: len(made_calls(episode)),
    "cached_calls": lambda episode: sum(call.cached for call in episode.calls),
    "model_calls": lambda episode: len(episode.turns),
    "input_tokens": lambda episode: sum(turn.input_tokens for turn in episode.turns),
    "output_tokens": lambda episode: sum(turn.tokens for turn in episode.turns),
    "cost": lambda episode: episode.cost,
}


def made_calls(episode: Episode) -> list[Call]:
    """Those that reached a tool."""
    return [call for call in episode.calls if call.seconds and not call.is_delegation]


def measured_seconds(episode: Episode) -> float:
    """From the question to the last turn's end, with any wait in our own queues."""
    top = episode.orchestrator
    return max((turn.ended for agent in top.walk() for turn in agent.turns), default=0.0)


def part_means(episodes: Sequence[Episode]) -> dict[str, float]:
    names = dict.fromkeys(name for episode in episodes for name in episode.parts)
    return {name: fmean(e.parts[name] for e in episodes if name in e.parts) for name in names}


def supported_mean(episodes: Sequence[Episode]) -> float | None:
    """Over the answers that give any value."""
    shares = [episode.supported for episode in episodes if episode.supported is not None]
    return fmean(shares) if shares else None


def scored_by_kind(episodes: Sequence[Episode]) -> dict[str, list[Episode]]:
    kinds: dict[str, list[Episode]] = {}
    for episode in episodes:
        if episode.score is not None:
            kinds.setdefault(episode.kind, []).append(episode)
    return kinds


def by_splittability(episodes: Sequence[Episode]) -> dict[str, list[Episode]]:
    """Episodes of tasks that do not say are in neither."""
    labels = {"splittable": True, "unsplittable": False}
    return {name: [e for e in episodes if e.splittable is value] for name, value in labels.items()}


def stop_shares(episodes: Sequence[Episode]) -> dict[str, float]:
    return {
        reason.value: fmean(episode.orchestrator.stop_reason is reason for episode in episodes)
        for reason in StopReason
    }


def delegation_rates(episodes: Sequence[Episode]) -> dict[str, float]:
    """Of all, by kind, and by whether the task can gain."""
    groups = {"delegation_rate": episodes}
    groups |= {f"{kind}/delegation_rate": own for kind, own in scored_by_kind(episodes).items()}
    groups |= {f"delegation_rate_{name}": own for name, own in by_splittability(episodes).items()}
    delegates = MEASURES["delegation_rate"]
    return {name: fmean(map(delegates, group)) for name, group in groups.items() if group}


def episode_metrics(episodes: Sequence[Episode]) -> dict[str, float]:
    """Means over the scored episodes, the main ones also by kind, and how all episodes stopped."""
    scored = [episode for episode in episodes if episode.score is not None]
    metrics = {name: fmean(map(measure, scored)) for name, measure in MEASURES.items()}
    for kind, group in scored_by_kind(episodes).items():
        for name in ("score", "critical_steps", "modelled_seconds"):
            metrics[f"{kind}/{name}"] = fmean(map(MEASURES[name], group))
    metrics |= delegation_rates(scored)
    if (supported := supported_mean(scored)) is not None:
        metrics["supported"] = supported
    metrics |= {f"part/{name}": value for name, value in part_means(scored).items()}
    metrics |= {f"total/{name}": sum(map(measure, episodes)) for name, measure in USAGE.items()}
    metrics["unscored"] = 1 - len(scored) / len(episodes)
    return metrics | {f"stop/{name}": share for name, share in stop_shares(episodes).items()}
