"""Each arm against its control: differences with intervals, and how soon it got as far."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from statistics import fmean, stdev
from typing import Any

import mpmath  # type: ignore[import-untyped]

from parl.ablation.results import Arms, Outcome, markdown_table, title_of

Measure = Callable[[Outcome], float | None]


def contrasts(arms: Arms, controls: Mapping[str, str], measures: Sequence[str]) -> str:
    """Empty if no arm has finished together with its control."""
    pairs = [pair for pair in controls.items() if all(arm in arms for arm in pair)]
    figures: dict[str, Measure] = {
        "Score": _mean("score"),
        "Delegates where it pays": lambda run: run.delegation("splittable"),
        "Where it cannot": lambda run: run.delegation("unsplittable"),
    } | {title_of(name): _mean(name) for name in measures}
    columns = {"Arm": [arm for arm, _ in pairs], "Control": [control for _, control in pairs]}
    for title, measure in figures.items():
        spec = "+.2g" if title == title_of("cost") else "+.2f"
        columns[title] = [_difference(arms[a], arms[other], measure, spec) for a, other in pairs]
    columns["Episodes to the control's last reward"] = [
        _sooner(arms[arm], arms[other]) for arm, other in pairs
    ]
    return markdown_table(columns) if pairs else ""


def t_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval of the mean. For a few seeds, the bootstrap is far too narrow."""
    freedom = len(values) - 1

    def both_tails(t: float) -> Any:
        return mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t**2), regularized=True)

    quantile = float(mpmath.findroot(lambda t: both_tails(t) - 0.05, 2))
    spread = quantile * stdev(values) / len(values) ** 0.5
    return fmean(values) - spread, fmean(values) + spread


def _mean(name: str) -> Measure:
    return lambda run: run.mean(name)


def _difference(runs: list[Outcome], controls: list[Outcome], measure: Measure, spec: str) -> str:
    """Seed by seed, since equal seeds train on the same tasks. What was not trained has one."""
    others = controls if controls[0].updates else cycle(controls)
    pairs = [(measure(run), measure(other)) for run, other in zip(runs, others, strict=False)]
    values = [own - other for own, other in pairs if own is not None and other is not None]
    if len(values) < 2:
        return f"{values[0]:{spec}}" if values else "–"
    low, high = t_interval(values)
    return f"{fmean(values):{spec}} ({low:{spec}} to {high:{spec}})"


def _sooner(runs: list[Outcome], controls: list[Outcome]) -> str:
    """By the mean validation reward of the seeds that both have, if they have the same reward."""
    count = min(len(runs), len(controls))
    own, theirs = _curve(runs[:count]), _curve(controls[:count])
    if not (own and theirs) or _rewarded(runs[0]) != _rewarded(controls[0]):
        return "–"
    goal = theirs[max(theirs)]
    first, second = (
        next((f"{episodes:,}" for episodes, reward in curve.items() if reward >= goal), "never")
        for curve in (own, theirs)
    )
    return f"{first} (control: {second})"


def _rewarded(run: Outcome) -> dict[str, object]:
    return run.settings.reward.model_dump(exclude={"advantage", "success_score"})


def _curve(runs: list[Outcome]) -> dict[int, float]:
    train = runs[0].settings.train
    return {
        int(lines[0]["step"]) * train.tasks * train.group_size: fmean(
            line["validation/reward"] for line in lines
        )
        for lines in zip(*(run.updates for run in runs), strict=False)
        if "validation/reward" in lines[0]
    }
