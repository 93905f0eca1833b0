"""The router's results as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from parl.display.text import printable

_POLICIES = {
    "routed": "the gates' choice",
    "primary": "the primary alone",
    "all": "all specialists",
    "random": "as many, at random",
}


def show_marks(summary: Mapping[str, Any], title: str) -> None:
    console = _console()
    console.print(f"\n{printable(title)}: {summary['columns']:,} labelled columns")
    rows = [
        [_POLICIES[name], *(f"{mark:.3f}" for mark in marks.values())]
        for name, marks in summary["policies"].items()
    ]
    console.print(_table(["", "macro-F1", "micro-F1", "specialists awake"], rows))
    pairs = enumerate(zip(summary["usage"], summary["families"], strict=True), start=1)
    if rows := [[str(n), f"{share:.0%}", ", ".join(labels)] for n, (share, labels) in pairs]:
        console.print()
        console.print(_table(["specialist", "serves", "its labels"], rows))


def show_annotations(columns: Sequence[Mapping[str, Any]]) -> None:
    fields = [field for field in columns[0] if any(column[field] for column in columns)]
    _console().print(_table(fields, [[_cell(column[f]) for f in fields] for column in columns]))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return ", ".join(value) if isinstance(value, list) else str(value or "–")[:80]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def _console() -> Console:
    return Console(highlight=False, markup=False, emoji=False)
