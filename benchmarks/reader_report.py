"""The figures of benchmarks/reader.py, in Markdown: python benchmarks/reader_report.py DATA DIR

It also draws DIR/widths.png. Intervals are 95%, by a paired bootstrap over tasks.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure
from reader import MIX, SIDES, WAVES, WIDTHS, saved

from parl.cells import NOT_FOUND
from parl.config.recipes import load_settings
from parl.episode import Episode
from parl.method.reward import Rewarder
from parl.rollout.metrics import MEASURES, USAGE, measured_seconds
from parl.tasks.family import Task
from parl.tasks.scoring import Table, default_score
from parl.tasks.scoring.cells import canonical
from parl.tasks.scoring.markdown import heading_key, read_table
from parl.tasks.task_files import read_tasks

Measure = Callable[[Episode], float]
SCORE, MODELLED, DELEGATES = (MEASURES[n] for n in ("score", "modelled_seconds", "delegation_rate"))
RESAMPLES = 5000


def resampled(values: Sequence[float], seed: int = 0) -> np.ndarray:
    """The mean, then those of resamples. Equal seeds and lengths draw the same tasks."""
    draws = np.random.default_rng(seed).integers(len(values), size=(RESAMPLES, len(values)))
    return np.concatenate([[fmean(values)], np.array(values)[draws].mean(axis=1)])


def shown(means: np.ndarray, form: str = ".2f") -> str:
    low, high = np.percentile(means[1:], [2.5, 97.5])
    return f"{means[0]:{form}} ({low:{form}} to {high:{form}})"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def paired(out: Path, kind: str, policies: Sequence[str]) -> list[list[Episode]]:
    """Each policy's episodes of the tasks that all have played, in one order."""
    by_task = [{e.task_id: e for e in saved(out / f"{kind}-{name}.jsonl")} for name in policies]
    shared = sorted(set.intersection(*map(set, by_task)))
    return [[own[task] for task in shared] for own in by_task] if shared else []


def means(episodes: Sequence[Episode], measure: Measure, seed: int = 0) -> np.ndarray:
    return resampled(list(map(measure, episodes)), seed)


def against_single(out: Path) -> None:
    row("Tasks", "Policy", "Score", "Modelled seconds", "Written", "Input", "Delegates")
    for kind in (*MIX, "story", "comparison", "bridge"):
        if not (sides := paired(out, kind, SIDES)):
            continue
        for name, own in zip(SIDES, sides, strict=True):
            tokens = (f"{means(own, USAGE[n])[0]:,.0f}" for n in ("output_tokens", "input_tokens"))
            figures = shown(means(own, SCORE)), shown(means(own, MODELLED), ".1f"), *tokens
            row(f"{kind} ({len(own)})", name, *figures, f"{means(own, DELEGATES)[0]:.0%}")
        swarm, single = sides
        lead = means(swarm, SCORE) - means(single, SCORE)
        sooner = means(single, MODELLED) / means(swarm, MODELLED)
        row("", "lead; times sooner", shown(lead, "+.3f"), shown(sooner))
    if sides := paired(out, "wide", SIDES):
        times = [means(own, measured_seconds) for own in sides]
        figures = *(shown(own, ".1f") for own in times), shown(times[1] / times[0])
        row(f"wide ({len(sides[0])})", "by the clock: each; times sooner", *figures)


def against_starts(out: Path) -> None:
    policies = "trained", "start", "always", "never"
    kinds = [paired(out, kind, policies) for kind in MIX]
    if not all(kinds):
        return
    lasting = Rewarder(load_settings("reader").reward).lasting

    def mixed(number: int, measure: Measure) -> np.ndarray:
        return np.mean([means(k[number], measure, seed) for seed, k in enumerate(kinds)], axis=0)

    row("Policy", "Lasting reward", "Trained's lead", "Score", "Modelled seconds", *MIX)
    for number, name in enumerate(policies):
        reward = mixed(number, lasting)
        figures = shown(reward, ".3f"), shown(mixed(0, lasting) - reward, "+.3f")
        plain = f"{mixed(number, SCORE)[0]:.2f}", f"{mixed(number, MODELLED)[0]:.1f}"
        row(name, *figures, *plain, *(f"{means(k[number], DELEGATES)[0]:.0%}" for k in kinds))


def absent_cells(out: Path, tasks: dict[str, Task]) -> None:
    """A cell of a row that the answer lacks does not say "not found"."""
    row("Policy", "Absent cells", "Say not found", "Other cells that say so")
    for side in SIDES:
        said: dict[bool, list[bool]] = {True: [], False: []}
        for episode in (e for kind in MIX for e in saved(out / f"{kind}-{side}.jsonl")):
            for gold, written in _cells(tasks[episode.task_id], episode.orchestrator.answer or ""):
                said[gold == NOT_FOUND].append(canonical(written) == NOT_FOUND)
        if said[True]:
            row(side, len(said[True]), shown(resampled(said[True])), f"{fmean(said[False]):.3f}")


def _cells(task: Task, answer: str) -> list[tuple[str, str]]:
    if not isinstance(gold := task.answer, Table):
        return [(gold, answer)]
    key, *columns = gold.columns
    rows = read_table(answer, [heading_key(key)])
    by_key = {canonical(own.get(heading_key(key), "")): own for own in reversed(rows)}
    return [
        (true[column], by_key.get(canonical(true[key]), {}).get(heading_key(column), ""))
        for true in gold.rows
        for column in columns
    ]


def headings(out: Path, tasks: dict[str, Task]) -> None:
    """How much of the wide tables' loss is a column under another name. This is not the score."""

    def forgiven(episode: Episode) -> float:
        task, answer = tasks[episode.task_id], episode.orchestrator.answer or ""
        assert isinstance(task.answer, Table)
        body = answer.partition("\n")[2]
        return default_score(task, " | ".join(task.answer.columns) + "\n" + body)

    if sides := paired(out, "wide", SIDES):
        row("Policy", "Tables with a wrong heading", "Score under the gold header")
        for name, own in zip(SIDES, sides, strict=True):
            row(name, sum(forgiven(e) > SCORE(e) for e in own), shown(means(own, forgiven)))


def waves(out: Path) -> None:
    row("Wave", "Score", "Modelled seconds")
    for size in WAVES:
        if own := saved(out / f"wave-{size}.jsonl"):
            row(size, f"{means(own, SCORE)[0]:.3f}", f"{means(own, MODELLED)[0]:.1f}")


def widths(out: Path) -> None:
    if not (sides := paired(out, "widths", SIDES)):
        return
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    measures = {"Score": SCORE, "Modelled seconds": MODELLED}
    for axes, (title, measure) in zip(figure.subplots(1, 2), measures.items(), strict=True):
        for name, own, marker in zip(("swarm", "single"), sides, "os", strict=True):
            at = [[measure(e) for e in own if e.width == width] for width in WIDTHS]
            (line,) = axes.plot(WIDTHS, list(map(fmean, at)), marker=marker, label=name)
            axes.scatter(
                [e.width for e in own],
                list(map(measure, own)),
                8,
                color=line.get_color(),
                alpha=0.4,
            )
            row(title, name, *(f"{fmean(values):.2f}" for values in at))
        axes.set(xscale="log", xlabel="Rows", title=title, ylim=(0, None))
        axes.set_xticks(WIDTHS, map(str, WIDTHS))
        axes.minorticks_off()
    axes.legend()
    figure.savefig(out / "widths.png", dpi=110)


def main(data: Path, out: Path) -> None:
    waves(out)
    against_single(out)
    against_starts(out)
    tasks = {task.id: task for task in read_tasks(data / "tasks/test.jsonl")}
    absent_cells(out, tasks)
    headings(out, tasks)
    widths(out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
