"""Tables from prose that no shipped model learned from: Re-DocRED's articles, CUAD's contracts.

python benchmarks/prose.py DATA redocred|cuad --part validation|test --policy plain|trained
    [--reader NAME] [--mistakes] [--json]

It runs `parl run --fill`, on a sheet whose headings state no type but yes/no. DATA holds Re-DocRED/
and CUAD_v1/. prose_data.py says which cells count, and what is right.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import prose_data
import report
from prose_data import APART, TYPES, Labelled, is_right


class Shown(NamedTuple):
    value: str  # empty if there is none
    confidence: float | None


class Outcome(NamedTuple):
    row: str
    column: str
    labels: list[str]
    shown: Shown
    is_right: bool


def fill(
    folder: Path,
    names: list[str],
    columns: list[str],
    options: list[str],
    program: Sequence[str] = ("-m", "parl"),
) -> dict[tuple[str, str], Shown]:
    """The cells, by row and column."""
    headings = {name + " (yes/no)" * (TYPES[name] == "yes/no"): name for name in columns}
    with tempfile.TemporaryDirectory() as work:
        wanted, filled = Path(work, "wanted.csv"), Path(work, "filled.json")
        with wanted.open("w", encoding="utf-8", newline="") as file:
            rows = ([name] + [""] * len(columns) for name in names)
            csv.writer(file).writerows([["name", *headings], *rows])
        command = [sys.executable, *program, "run", *options]
        command += [f"--corpus={folder}", f"--fill={wanted}", f"--out={filled}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        cells = json.loads(filled.read_text(encoding="utf-8"))["cells"]
    return {
        (cell["row"], headings[cell["column"]]): Shown(
            "" if cell["why_empty"] else cell["value"], cell["confidence"]
        )
        for cell in cells
    }


def write(rows: list[Labelled], folder: Path, has_titles: bool) -> None:
    for row in rows:
        path = folder / (row.name.replace("/", " ") + (".md" if has_titles else ".txt"))
        path.write_text(f"# {row.name}\n\n" * has_titles + row.text, encoding="utf-8")


def tables_of(rows: list[Labelled], name: str) -> list[list[Labelled]]:
    """One for each kind of row."""
    tables = defaultdict(list)
    for row in rows:
        tables["" if name == "cuad" else next(iter(row.labels))].append(row)
    return list(tables.values())


def columns_of(table: list[Labelled]) -> list[str]:
    return [column for column in TYPES if any(column in row.labels for row in table)]


def judged(row: Labelled, column: str, shown: Shown) -> Outcome:
    labels, type = row.labels[column], TYPES[column]
    if labels:
        return Outcome(row.name, column, labels, shown, is_right(shown.value, labels, type))
    empty = ("", "no") if type == "yes/no" else ("",)
    return Outcome(row.name, column, labels, shown, shown.value in empty)


def share(outcomes: list[Outcome]) -> str:
    return report.share([outcome.is_right for outcome in outcomes]) if outcomes else "none"


def shares(outcomes: list[Outcome]) -> dict[str, str]:
    return {
        "stated cells right": share([each for each in outcomes if each.labels]),
        "absent cells empty": share([each for each in outcomes if not each.labels]),
        "shown values right": share([each for each in outcomes if each.shown.value]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=["redocred", "cuad"])
    parser.add_argument("--part", choices=["validation", "test"], required=True)
    parser.add_argument("--policy", choices=["plain", "trained"], required=True)
    parser.add_argument("--reader", default="", help="a span reader other than the shipped one")
    parser.add_argument("--mistakes", action="store_true", help="list the wrong cells")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rows = getattr(prose_data, options.set)(options.data, options.part)
    outcomes, filled = [], 0
    given = ["--from=builtin:reader", f"--policy={options.policy}"]
    given += [f"--set=worker.span.model={options.reader}"]
    with tempfile.TemporaryDirectory() as folder:
        write(rows, Path(folder), has_titles=options.set == "redocred")
        began = time.perf_counter()
        for table in tables_of(rows, options.set):
            columns = columns_of(table)
            cells = fill(Path(folder), [row.key for row in table], columns, given)
            outcomes += [judged(row, c, cells[row.key, c]) for row in table for c in row.labels]
            filled += len(cells)
        seconds = time.perf_counter() - began

    for wrong in (each for each in outcomes if options.mistakes and not each.is_right):
        print(f"{wrong.row}, {wrong.column}: {wrong.shown}, not {sorted(set(wrong.labels))}")
    counted = [each for each in outcomes if each.column not in APART]
    figures = {
        column + " (apart)" * (column in APART): shares(cells)
        for column in TYPES
        if (cells := [each for each in outcomes if each.column == column])
    }
    shown = [each for each in counted if each.shown.value and each.shown.confidence is not None]
    by_confidence = {
        f"{low} to {high}": share([each for each in shown if low < each.shown.confidence <= high])
        for low, high in ((0.5, 0.7), (0.7, 0.9), (0.9, 1))
    }
    figures |= {"right, by confidence": by_confidence, "overall": shares(counted)}
    memory = report.gigabytes(resource.getrusage(resource.RUSAGE_CHILDREN))
    speed = {"rows": len(rows), "cells a second": filled / seconds, "gigabytes": memory}
    report.show(figures | speed, options.json)


if __name__ == "__main__":
    main()
