"""The page that a study ends with."""

from pathlib import Path

from parl.ablation import results
from parl.ablation.contrasts import contrasts
from parl.ablation.study import Study
from parl.files import atomic


def write_report(study: Study, out: Path) -> tuple[str, Path]:
    """Covers the runs that have finished. Returns the main table, and the page's path."""
    arms = results.finished_arms(study, out)
    table = results.overview(arms, study.measures)
    parts = [
        "# Results",
        "Last checkpoints on held-out tasks: the mean of the seeds (range).",
        table,
    ]
    if differences := contrasts(arms, study.controls, study.measures):
        parts += ["Each arm less its control: the mean of the seeds (95% interval).", differences]
        table += f"\n\n{parts[-2]}\n\n{differences}"
    if missing := list(dict.fromkeys(run.arm for run in study.runs if run.arm not in arms)):
        parts.append(f"No run has finished with these arms' settings: {', '.join(missing)}.")
    page = out / "results.md"
    atomic.write_text(page, "\n\n".join([*parts, results.by_kind(arms)]) + "\n")
    return table, page
