"""The router's results as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from parl.display.tables import plain_console, plain_table
from parl.display.text import printable

_POLICIES = {
    "routed": "the gates' choice",
    "primary": "the primary alone",
    "all": "all specialists",
    "random": "as many, at random",
}


def show_marks(summary: Mapping[str, Any], title: str) -> None:
    console = plain_console()
    console.print(f"\n{printable(title)}: {summary['columns']:,} labelled columns")
    rows = [
        [_POLICIES[name], *(f"{mark:.3f}" for mark in marks.values())]
        for name, marks in summary["policies"].items()
    ]
    console.print(plain_table(["", "macro-F1", "micro-F1", "specialists awake"], rows))
    marks = summary["calibration"]
    sure = marks["accuracy_when_sure"]
    console.print(
        f"Its confidence is off by {marks['error']:.2f} in the mean. It is unsure of "
        f"{marks['unsure']:.0%} of the columns"
        + ("." if sure is None else f", and right on {sure:.0%} of the others.")
    )
    pairs = enumerate(zip(summary["usage"], summary["families"], strict=True), start=1)
    if rows := [[str(n), f"{share:.0%}", ", ".join(labels)] for n, (share, labels) in pairs]:
        console.print()
        console.print(plain_table(["specialist", "serves", "its labels"], rows))


def show_annotations(columns: Sequence[Mapping[str, Any]]) -> None:
    fields = [field for field in columns[0] if any(column[field] for column in columns)]
    plain_console().print(
        plain_table(fields, [[_cell(column[f]) for f in fields] for column in columns])
    )


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "unsure" if value else ""
    if isinstance(value, float):
        return f"{value:.2f}"
    return ", ".join(value) if isinstance(value, list) else str(value or "–")[:80]
