"""A study's finished runs, boiled down to figures and written as Markdown tables."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.ablation.running import result_of
from parl.ablation.study import Study
from parl.config.recipes import load_settings
from parl.config.settings import Settings
from parl.runs.folder import RunFolder

# Delegating on fewer of the tasks that gain is collapse, and on more of the others is spurious.
_TOLERANCE = 0.1


@dataclass(frozen=True)
class Outcome:
    """One run's evaluation by kind of task, and its lines of metrics."""

    kinds: dict[str, Any]
    updates: list[dict[str, float]]
    unscored: float = 0.0
    settings: Settings = field(default_factory=Settings)

    def mean(self, name: str, kind: str | None = None) -> float | None:
        rows = [row for key, row in self.kinds.items() if kind in (None, key)]
        if not rows or any(row.get(name) is None for row in rows):
            return None
        return fmean([row[name] for row in rows], [row["tasks"] for row in rows])

    def steps_over_best(self, kind: str | None = None) -> float | None:
        steps, best = self.mean("critical_steps", kind), self.mean("best_critical_steps", kind)
        return steps / best if steps and best else None

    def delegation(self, label: str) -> float | None:
        """On the tasks that are `splittable`, or on those that are `unsplittable`."""
        tasks = sum(row[label] for row in self.kinds.values())
        delegated = sum(row[f"{label}_delegated"] for row in self.kinds.values())
        return delegated / tasks if tasks else None

    @property
    def faults(self) -> list[str]:
        useful, needless = self.delegation("splittable"), self.delegation("unsplittable")
        faults = ["serial collapse"] if useful is not None and useful < _TOLERANCE else []
        return faults + ["spurious parallelism"] * (needless is not None and needless > _TOLERANCE)


Arms = dict[str, list[Outcome]]


def finished_arms(study: Study, out: Path) -> Arms:
    arms: Arms = {}
    for run in study.runs:
        if result := result_of(run, out):
            metrics = RunFolder(run.folder(out)).metrics
            lines = metrics.read_bytes().splitlines() if metrics.exists() else []
            settings = load_settings(run.recipe, run.overrides)
            outcome = Outcome(result.kinds, list(map(json.loads, lines)), result.unscored, settings)
            arms.setdefault(run.arm, []).append(outcome)
    return arms


def overview(arms: Arms, measures: Sequence[str]) -> str:
    """A row for each arm: the mean over its seeds, and their range where they differ."""
    columns: dict[str, Callable[[list[Outcome]], str]] = {
        "Seeds": lambda runs: str(len(runs)),
        "Score": lambda runs: _cell((run.mean("score") for run in runs), ".2f"),
        "Steps / best": lambda runs: _cell((run.steps_over_best() for run in runs), ".2f"),
        "Delegates where it pays": lambda runs: _delegation(runs, "splittable"),
        "Where it cannot": lambda runs: _delegation(runs, "unsplittable"),
    }
    for name in measures:
        columns.setdefault(title_of(name), _measure(name))
    if any(run.unscored for runs in arms.values() for run in runs):
        columns["Unscored"] = lambda runs: _cell((run.unscored for run in runs), ".1%")
    columns["Fault"] = _faults
    cells = {title: list(map(cell, arms.values())) for title, cell in columns.items()}
    return markdown_table({"Arm": list(arms)} | cells)


def title_of(measure: str) -> str:
    return measure.replace("_", " ").capitalize()


def markdown_table(columns: Mapping[str, Sequence[str]]) -> str:
    """Without the columns that have no figure."""
    shown = {title: column for title, column in columns.items() if set(column) != {"–"}}
    return _table(list(shown), zip(*shown.values(), strict=True))


def by_kind(arms: Arms) -> str:
    rows = [
        [
            arm,
            kind,
            _cell((run.mean("score", kind) for run in runs), ".3f"),
            _cell((run.steps_over_best(kind) for run in runs), ".2f"),
            _cell((run.mean("delegation_rate", kind) for run in runs), ".0%"),
        ]
        for arm, runs in arms.items()
        for kind in runs[0].kinds
    ]
    return _table(["Arm", "Tasks", "Score", "Steps / best", "Delegates"], rows)


def _measure(name: str) -> Callable[[list[Outcome]], str]:
    spec = {"delegation_rate": ".0%", "cost": ".3g"}.get(name, ".1f")
    return lambda runs: _cell((run.mean(name) for run in runs), spec)


def _delegation(runs: list[Outcome], label: str) -> str:
    return _cell((run.delegation(label) for run in runs), ".0%")


def _faults(runs: list[Outcome]) -> str:
    found = [fault for run in runs for fault in run.faults]
    counts = {f: f" ({found.count(f)} of {len(runs)})" * (len(runs) > 1) for f in sorted(found)}
    return ", ".join(fault + count for fault, count in counts.items()) or "–"


def _cell(values: Iterable[float | None], spec: str) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "–"
    mean, low, high = (format(value, spec) for value in (fmean(known), min(known), max(known)))
    return mean if low == high else f"{mean} ({low}–{high})"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[_as_text(cell) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _as_text(cell: str) -> str:
    """A kind of task is the user's text, which must not become markup."""
    return "".join(f"\\{c}" if c in "\\|<>[]`*&" else c for c in " ".join(cell.split()))
