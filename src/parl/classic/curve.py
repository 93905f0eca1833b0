"""The learning curve."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

_CURVES = {"train_return": ("exploring", "#999999"), "eval_return": ("evaluation", "#0072B2")}


def draw_curve(file: BinaryIO, title: str, lines: Sequence[Mapping[str, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="steps", ylabel="mean return")
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    for name, (label, colour) in _CURVES.items():
        if points := [(line["step"], line[name]) for line in lines if name in line]:
            axes.plot(*zip(*points, strict=True), color=colour, label=label, marker=".")
    axes.legend(frameon=False)
    figure.savefig(file, format="png", dpi=110)
