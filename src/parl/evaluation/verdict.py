"""Whether the swarm is worth it: against the strongest single agent, in score and in seconds."""

from collections.abc import Mapping
from typing import Any

Policies = Mapping[str, Mapping[str, Mapping[str, Any]]]  # by policy, kind and measure

SWARMS = ("trained", "start")
MULTI_CALL, SINGLE_SEARCH = "scripted_multi_call", "single_search"
BASELINES = ("single", "serial", MULTI_CALL, SINGLE_SEARCH, "plain")
NAMES = (*SWARMS, *BASELINES)
AS_GOOD = 0.02  # of the score
SOONER = 1.2


def compare(policies: Policies) -> dict[str, dict[str, Any]]:
    """For each kind of task, the swarm beside the quickest of the baselines that score best."""
    swarm = next((name for name in SWARMS if name in policies), None)
    kinds = {}
    for kind, own in policies[swarm].items() if swarm else ():
        baselines = {
            name: policies[name][kind] for name in BASELINES if kind in policies.get(name, ())
        }
        if not baselines:
            continue
        best = max(row["score"] for row in baselines.values())
        strong = [name for name, row in baselines.items() if row["score"] >= best - AS_GOOD]
        baseline = min(strong, key=lambda name: baselines[name]["modelled_seconds"])
        other = baselines[baseline]
        speed_up = _ratio(other["modelled_seconds"], own["modelled_seconds"])
        is_sooner = own["score"] >= best - AS_GOOD and (speed_up or 0) >= SOONER
        is_better = own["ci95"]["score"][0] > best + AS_GOOD
        has_scored = own["score"] or best < 0  # 0 is a failure, unless scores go lower
        is_timed = baseline != MULTI_CALL  # a script takes no time to write
        kinds[kind] = {
            "swarm": swarm,
            "rival": baseline,
            "score": own["score"],
            "rival_score": other["score"],
            "modelled_speed_up": speed_up,
            "measured_speed_up": _ratio(other["seconds"], own["seconds"]) if is_timed else None,
            "delegated": bool(own["subagents"]),
            "worth_it": bool(has_scored and own["subagents"] and (is_sooner or is_better)),
        }
    return kinds


def sentence(kinds: Mapping[str, Mapping[str, Any]]) -> str:
    if not kinds:
        return "Whether the swarm is worth it takes both a swarm and a single agent to tell."
    won = [kind for kind, row in kinds.items() if row["worth_it"]]
    if not won:
        return f"The swarm is not worth it: {_why_not(kinds)}."
    best = max(won, key=lambda kind: kinds[kind]["modelled_speed_up"] or 0)
    rest = [kind for kind in kinds if kind not in won]
    is_slow_here = (
        (kinds[best]["measured_speed_up"] or 1) < 1 < (kinds[best]["modelled_speed_up"] or 0)
    )
    return (
        f"The swarm is worth it on {named(won)}"
        + (", but only with a server that has room for all its sub-agents" if is_slow_here else "")
        + (f", and not on {named(rest)}" if rest else "")
        + (f": on {named([best])} " if len(kinds) > 1 else ": ")
        + f"{_figures(kinds[best])}."
    )


def _why_not(kinds: Mapping[str, Mapping[str, Any]]) -> str:
    """With the figures of its best kind of task, among those on which it delegated."""
    rows = {kind: row for kind, row in kinds.items() if row["delegated"]} or kinds
    kind = max(rows, key=lambda kind: (rows[kind]["score"], rows[kind]["modelled_speed_up"] or 0))
    row = rows[kind]
    figures = f"{named([kind])} {_figures(row)}"
    if not row["delegated"]:
        return f"it never delegated, so any lead is not a swarm's. On {figures}"
    if row["score"] > row["rival_score"] + AS_GOOD:
        return f"its lead is too uncertain to count. On {figures}"
    return f"even on {figures}"


def _figures(row: Mapping[str, Any]) -> str:
    text = f"it scores {row['score']:.2f} against {row['rival_score']:.2f} for {row['rival']}"
    if modelled := row["modelled_speed_up"]:
        text += f", and is {_pace(modelled)} in modelled seconds"
    if measured := row["measured_speed_up"]:
        text += f" and {_pace(measured)} by the clock"
    return text


def _pace(speed_up: float) -> str:
    if round(max(speed_up, 1 / speed_up), 1) == 1:
        return "as quick"
    return f"{speed_up:.1f}× sooner" if speed_up >= 1 else f"{1 / speed_up:.1f}× slower"


def named(kinds: list[str]) -> str:
    *most, last = kinds
    if kinds == ["all"]:
        return "these tasks"
    return f"{', '.join(most)} and {last} tasks" if most else f"{last} tasks"


def _ratio(theirs: float, ours: float) -> float | None:
    return theirs / ours if theirs and ours else None
