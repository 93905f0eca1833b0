"""Lines of metrics as charts, with few enough points to draw at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from parl.runs.migrations import idle_share

Line = Mapping[str, Any]
Points = list[tuple[float, float]]
# By title, a chart's series by label.
Charts = dict[str, dict[str, Points]]

MOST_POINTS = 300
_MOST_CHARTS = 40
_SWARM_CHARTS = {
    "Score": {"training": "score", "validation": "validation/score"},
    "Critical steps": {"training": "critical_steps", "validation": "validation/critical_steps"},
    "Modelled seconds": {
        "training": "modelled_seconds",
        "validation": "validation/modelled_seconds",
    },
    "Sub-agents": {"training": "subagents", "validation": "validation/subagents"},
    "Episodes that delegate": {
        "all": "delegation_rate",
        "where it can pay": "delegation_rate_splittable",
        "where it cannot": "delegation_rate_unsplittable",
    },
    "Finish rate of sub-agents": {"training": "finish_rate"},
    "Groups with signal": {"training": "groups_with_signal"},
    "Reward": {"training": "reward", "validation": "validation/reward"},
    "λ": {"parallel": "lambda_parallel", "finish": "lambda_finish"},
}
_HEALTH_CHARTS = {
    "Entropy": "entropy",
    "Clipped share": "clipped_share",
    "Log-prob gap": "logprob_gap",
    "Tokens sampled a second": "throughput",
    "Spent": "spent",
}


def swarm_charts(lines: Sequence[Line]) -> Charts:
    lines = [{**line, **_derived(line)} for line in lines]
    names = list(dict.fromkeys(name for line in lines for name in line))
    wanted = dict(_SWARM_CHARTS)
    for name in names:
        if name.startswith(("r_", "part/")):
            title = name.replace("r_", "Reward term: ", 1) if name[0] == "r" else f"Score {name}"
            wanted[title] = {"training": name}
    happened = [n for n in names if n.startswith("stop/") and any(line.get(n) for line in lines)]
    wanted["Stop reasons"] = {name.removeprefix("stop/"): name for name in happened}
    return _charts(lines, wanted | {title: {"training": n} for title, n in _HEALTH_CHARTS.items()})


def classic_charts(lines: Sequence[Line]) -> Charts:
    returns = {"evaluation": "eval_return", "exploring": "train_return"}
    others = {name.capitalize(): {"training": name} for name in ("loss", "seconds")}
    return _charts(lines, {"Mean return": returns} | others)


def plain_charts(lines: Sequence[Line]) -> Charts:
    """For any other kind of run, a chart for each number."""
    names = dict.fromkeys(name for line in lines for name in line if name != "step")
    return _charts(lines, {name: {"training": name} for name in names})


def _derived(line: Line) -> dict[str, float]:
    derived = {}
    if line.get("seconds") and "total/output_tokens" in line:
        derived["throughput"] = line["total/output_tokens"] / line["seconds"]
    if line.get("subagents") and ("idle_subagents" in line or line.get("delegation_rate")):
        derived["finish_rate"] = 1 - idle_share(line)
    return derived


def _charts(lines: Sequence[Line], wanted: Mapping[str, Mapping[str, str]]) -> Charts:
    charts = {}
    for title, series in list(wanted.items())[:_MOST_CHARTS]:
        drawn = {label: _points(lines, name) for label, name in series.items()}
        if any(drawn.values()):
            charts[title] = {label: points for label, points in drawn.items() if points}
    return charts


def _points(lines: Sequence[Line], name: str) -> Points:
    """Means of neighbouring updates. Of the log-prob gap, a single spike is what matters."""
    pairs = [(line["step"], line[name]) for line in lines if name in line]
    before, pairs = [pair for pair in pairs if not pair[0]], [pair for pair in pairs if pair[0]]
    size = max(math.ceil(len(pairs) / MOST_POINTS), 1)
    merge: Callable[[list[float]], float] = max if name == "logprob_gap" else fmean
    buckets = [pairs[start : start + size] for start in range(0, len(pairs), size)]
    buckets = [before, *buckets] if before else buckets
    return [(b[-1][0], float(f"{merge([value for _, value in b]):.4g}")) for b in buckets]
