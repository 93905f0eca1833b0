"""Each policy's figures by kind of task, and the sentence that sums them up."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from parl.evaluation import intervals
from parl.evaluation.verdict import AS_GOOD, MULTI_CALL, NAMES, SINGLE_SEARCH, SOONER, named
from parl.report.listing import EpisodeSet
from parl.rollout.metrics import MEASURES, scored_by_kind

TRAINED, START, SINGLE = "after training", "before training", "single"
POLICIES = {name: name for name in NAMES} | {
    "trained": TRAINED,
    "start": START,
    MULTI_CALL: "script, many calls a turn",
    SINGLE_SEARCH: "one search",
}


@dataclass(frozen=True)
class Row:
    split: str
    policy: str
    kind: str
    tasks: int
    score: float
    interval: Sequence[float]
    steps: float | None
    seconds: float | None  # modelled, which format 1 lacks
    subagents: float


def labels_of(names: Collection[str], is_start_kept: bool) -> dict[str, str]:
    """What to call each. Where the best checkpoint is the start, `trained` is the start too."""
    labels = {name: POLICIES.get(name, name) for name in names}
    if is_start_kept and "trained" in labels:
        labels.pop("start", None)
        labels["trained"] = START
    return labels


def evaluated(evaluation: Mapping[str, Any], is_start_kept: bool) -> list[Row]:
    labels = labels_of(evaluation["policies"], is_start_kept)
    return [
        Row(
            "test",
            label,
            kind,
            row["tasks"],
            row["score"],
            row["ci95"]["score"],
            row["critical_steps"],
            row.get("modelled_seconds"),
            row["subagents"],
        )
        for policy, label in labels.items()
        for kind, row in evaluation["policies"][policy].items()
    ]


def measured(sets: Sequence[EpisodeSet]) -> list[Row]:
    rows = []
    for each in sets:
        for kind, own in scored_by_kind(each.episodes).items():
            names = "score", "critical_steps", "modelled_seconds", "subagents"
            score, steps, seconds, subagents = (fmean(map(MEASURES[name], own)) for name in names)
            interval = intervals.of_scores(list(map(MEASURES["score"], own)))
            tasks = len({(episode.task_id, episode.orchestrator.prompt) for episode in own})
            figures = score, interval, steps, seconds or None, subagents
            rows.append(Row(each.split, each.policy, kind, tasks, *figures))
    return rows


def headline(rows: Sequence[Row], checkpoint: str) -> str:
    """What got better and worse than before training."""
    own, start = _of(rows, TRAINED), _of(rows, START)
    if not (own or start):
        return ""
    tasks = _tasks(own or start)
    where = f"At {checkpoint}, on {tasks}" if checkpoint else f"On {tasks}"
    if own.keys() & start.keys():
        return f"{where}, RL made the model {_compared(own, start)}."
    scores = (own or start).values()
    score = sum(row.score * row.tasks for row in scores) / sum(row.tasks for row in scores)
    return f"{where}, the {'trained' if own else 'untrained'} model scores {score:.2f}."


def headline_without_a_gain(validation: Sequence[Row], update: int) -> str:
    """For a run whose best checkpoint is its start, from its first and last validation."""
    own, start = _of(validation, TRAINED), _of(validation, START)
    return (
        f"By update {update:,}, on {_tasks(own)}, RL made the model {_compared(own, start)}; "
        "no checkpoint beat the start, so the run keeps the model from before RL."
    )


def against_single(rows: Sequence[Row]) -> str:
    single = _of(rows, SINGLE)
    splits = {row.split for row in single.values()}
    rows = [row for row in rows if row.split in splits]
    own = _of(rows, TRAINED) or _of(rows, START)
    return f"Against single, it is {_compared(own, single)}." if own else ""


def _of(rows: Sequence[Row], policy: str) -> dict[str, Row]:
    return {row.kind: row for row in rows if row.policy == policy}


def _tasks(rows: Mapping[str, Row]) -> str:
    count, split = sum(row.tasks for row in rows.values()), next(iter(rows.values())).split
    return " ".join(filter(None, [f"{count:,}", split, "task" if count == 1 else "tasks"]))


def _compared(ours: Mapping[str, Row], theirs: Mapping[str, Row]) -> str:
    """With the figures of the kind that differs most, in each direction."""
    gains = {kind: _gain(row, theirs[kind]) for kind, row in ours.items() if kind in theirs}
    said = []
    for word, kinds, most_of in (
        ("better", [kind for kind, gain in gains.items() if gain > (0, 0)], max),
        ("worse", [kind for kind, gain in gains.items() if gain < (0, 0)], min),
    ):
        if kinds:
            most = most_of(kinds, key=gains.__getitem__)
            about = f"{most}: " if len(kinds) > 1 else ""
            said.append(f"{word} on {named(kinds)} ({about}{_figures(ours[most], theirs[most])})")
        elif len(gains) > 1:
            said.append(f"{word} on none")
    return " and ".join(said) if any(map(any, gains.values())) else "no better and no worse"


def _gain(ours: Row, theirs: Row) -> tuple[float, float]:
    """In score, which decides, and in time. Each is 0 where it is too small to count."""
    score, (own, other, _) = ours.score - theirs.score, _times(ours, theirs)
    is_clear = own and other and max(own / other, other / own) >= SOONER
    return score if abs(score) > AS_GOOD else 0.0, other - own if is_clear else 0.0


def _times(ours: Row, theirs: Row) -> tuple[float, float, str]:
    if ours.seconds and theirs.seconds:
        return ours.seconds, theirs.seconds, "modelled seconds"
    return ours.steps or 0.0, theirs.steps or 0.0, "critical steps"


def _figures(ours: Row, theirs: Row) -> str:
    own, other, unit = _times(ours, theirs)
    score = f"score {ours.score:.2f} against {theirs.score:.2f}"
    return f"{score}, in {own:.1f} {unit} against {other:.1f}"
