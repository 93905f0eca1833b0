"""The three usual ways in which PARL goes wrong, seen in the latest lines of metrics."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from parl.runs.migrations import idle_share
from parl.swarm.settings import DECLINE, FILL_TABLE

UPDATES = 5
_RARELY, _OFTEN = 0.1, 0.3
_SOLVED = 0.95


class Symptom(NamedTuple):
    name: str
    seen: str
    remedy: str


def find_symptoms(lines: Sequence[Mapping[str, Any]], settings: Mapping[str, Any]) -> list[Symptom]:
    """`settings` are the run's, by dotted key."""
    recent = lines[-UPDATES:]
    if len(recent) < UPDATES or not all("groups_with_signal" in line for line in recent):
        return []
    names = {name for line in recent for name in line}
    means = {name: fmean(line[name] for line in recent if name in line) for name in names}
    found = [_serial_collapse(means), _spurious_parallelism(means, settings)]
    is_alone = not settings.get("budget.subagents", 1) or settings.get("train.policy") == "single"
    only_plans = set(settings.get("delegation.tools") or ()) == {FILL_TABLE, DECLINE}
    found = [] if is_alone or only_plans else found
    return list(filter(None, [*found, _no_signal(means)]))


def _serial_collapse(means: Mapping[str, float]) -> Symptom | None:
    """Where tasks say whether they can be split, only those that can count."""
    if "delegation_rate_unsplittable" in means and "delegation_rate_splittable" not in means:
        return None
    rate = means.get("delegation_rate_splittable", means["delegation_rate"])
    if rate >= _RARELY:
        return None
    return Symptom(
        "Serial collapse",
        f"{rate:.0%} of the episodes that could delegate did.",
        "Try a lower budget.critical_steps, so that working alone runs out of steps, or a higher "
        "reward.parallel_weight. A model that never delegates needs warm_start.before_rl.",
    )


def _spurious_parallelism(
    means: Mapping[str, float], settings: Mapping[str, Any]
) -> Symptom | None:
    name, rate = "Spurious parallelism", means["delegation_rate"]
    has_tools = means.get("tool_calls", 1) > 0  # without which no work counts as real
    if has_tools and rate > _RARELY and (idle := idle_share(means)) > 0.5:
        seen = f"{idle:.0%} of the sub-agents finished no real work."
        return Symptom(name, seen, "Try a higher reward.finish_weight or a lower parallel_weight.")
    remedy = "Try a higher reward.needless_weight or seconds_weight, or more train.updates."
    if (share := means.get("delegation_rate_unsplittable", 0)) > _OFTEN:
        return Symptom(name, f"{share:.0%} of the tasks that cannot gain were delegated.", remedy)
    counts = has_tools and settings.get("reward.needless_weight", 1) and means["score"]
    is_chosen = settings.get("signal.fork") != "decision"  # which delegates whether it would or not
    if counts and is_chosen and (share := -means["r_needless"] / means["score"]) > _OFTEN:
        return Symptom(name, f"{share:.0%} of the score came with needless delegation.", remedy)
    return None


def _no_signal(means: Mapping[str, float]) -> Symptom | None:
    """Ties among solved tasks are how training ends, and no fault."""
    if means["groups_with_signal"] > 2 * _RARELY or means["score"] >= _SOLVED:
        return None
    seen = f"In {1 - means['groups_with_signal']:.0%} of the groups all rewards were equal."
    remedy = "Try a higher train.temperature or train.group_size."
    if means["score"] < _RARELY:
        remedy = (
            "Almost nothing scores: try warm_start.before_rl, or a higher budget.critical_steps."
        )
    return Symptom("Groups without signal", seen, remedy)
