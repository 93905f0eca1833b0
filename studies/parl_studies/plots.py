"""A study's curves, with a panel for each arm and a line for each seed.

python -m parl_studies.plots studies/rewards.toml runs/rewards
"""

import math
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import typer
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from parl.ablation.results import Arms, Outcome, finished_arms
from parl.ablation.study import load_study
from parl.cli.app import Overrides

_COLUMNS = 4
# Okabe and Ito's, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_CURVES = {
    "delegation_rate_splittable": ("delegates where it pays", _COLOURS[0]),
    "delegation_rate_unsplittable": ("delegates where it cannot", _COLOURS[1]),
    "score": ("score", "#777777"),
}


def main(study: str, out: Path, overrides: Overrides = None) -> None:
    """Write curves.png and widths.png in OUT. Give --set as it was given to `parl ablate`."""
    arms = finished_arms(load_study(study, overrides or ()), out)
    if not arms:
        raise typer.BadParameter(f"{out} holds no finished run with the settings of {study}")
    images = {"curves.png": training_curves(arms), "widths.png": delegation_by_width(arms)}
    for name, image in images.items():
        if image:
            (out / name).write_bytes(image)


def training_curves(arms: Arms) -> bytes | None:
    def draw(axes: Axes, run: Outcome) -> None:
        for name, (label, colour) in _CURVES.items():
            if points := [(line["step"], line[name]) for line in run.updates if name in line]:
                axes.plot(*zip(*points, strict=True), color=colour, label=label, lw=1.2, alpha=0.8)

    trained = {arm: runs for arm, runs in arms.items() if runs[0].updates}
    return _panels(trained, draw, "update", "sampled training episodes")


def delegation_by_width(arms: Arms) -> bytes | None:
    def draw(axes: Axes, run: Outcome) -> None:
        for index, (kind, row) in enumerate(run.kinds.items()):
            rates = row["delegation_by_width"]
            colour, marker = _COLOURS[index % len(_COLOURS)], "osx^+v"[index % len(_COLOURS)]
            points = list(map(int, rates)), list(rates.values())
            axes.plot(*points, color=colour, marker=marker, fillstyle="none", label=kind, lw=1.2)

    with_widths = {
        arm: runs
        for arm, runs in arms.items()
        if any(row["delegation_by_width"] for row in runs[0].kinds.values())
    }
    return _panels(with_widths, draw, "width of the task", "held-out tasks delegated")


def _panels(arms: Arms, draw: Callable[[Axes, Outcome], None], x: str, y: str) -> bytes | None:
    if not arms:
        return None
    columns, rows = min(len(arms), _COLUMNS), math.ceil(len(arms) / _COLUMNS)
    with rc_context({"text.parse_math": False, "font.size": 9}):  # a kind's name stays text
        figure = Figure((max(2.5 * columns, 6), 1.7 * rows + 1.1), layout="constrained")
        lines: dict[str, Artist] = {}
        for index, (arm, runs) in enumerate(arms.items(), 1):
            axes = figure.add_subplot(rows, columns, index, title=arm, ylim=(-0.06, 1.06))
            axes.spines[["top", "right"]].set_visible(False)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
            for run in runs:
                draw(axes, run)
            lines |= {str(line.get_label()): line for line in axes.lines}
        figure.supxlabel(x, size=9)
        figure.supylabel(y, size=9)
        figure.legend(handles=lines.values(), loc="outside upper center", ncols=5, frameon=False)
        image = BytesIO()
        figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


if __name__ == "__main__":
    typer.run(main)
