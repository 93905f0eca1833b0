"""Tables from prose that no shipped model learned from: Re-DocRED's articles, CUAD's contracts.

python benchmarks/prose.py DATA redocred|cuad --part validation|test [--policy plain|trained]
    [--reader NAME] [--mistakes] [--json]

DATA holds Re-DocRED/ and CUAD_v1/. prose_data.py says which cells count, and what is right.
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import prose_data
from prose_data import APART, TYPES, Labelled, is_right
from report import gigabytes, show

from parl.evaluation.intervals import wilson
from parl.models.span_model import load_span_model
from parl.tables.collection import Collection
from parl.tables.plan import Job
from parl.tables.spans import SpanWorker
from parl.tables.workers import LEAST_CONFIDENCE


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
    folder: Path, names: list[str], columns: list[str], options: argparse.Namespace
) -> dict[tuple[str, str], Shown]:
    """The cells, by row and column."""
    if options.policy != "plain":
        raise SystemExit("only the plain policy fills tables here")
    collection = Collection(folder)
    rows = {name: row for name in names if (row := collection.match(name).row)}
    worker, cells = SpanWorker(lambda: load_span_model(options.reader)), {}
    cells |= {(name, column): Shown("", None) for name in names for column in columns}
    for column in columns:
        findings = asyncio.run(worker.read(Job(name=column, type=TYPES[column]), [*rows.values()]))
        for name, found in zip(rows, findings, strict=True):
            value = ""
            if found.source and found.span and found.confidence >= LEAST_CONFIDENCE:
                words = found.source.passage[slice(*found.span)]
                value = {True: "yes", False: "no", None: words}[found.verdict]
            cells[name, column] = Shown(value, found.confidence)
    return cells


def write(rows: list[Labelled], folder: Path, has_titles: bool) -> None:
    for row in rows:
        path = folder / (row.name.replace("/", " ") + (".md" if has_titles else ".txt"))
        path.write_text(f"# {row.name}\n\n" * has_titles + row.text, encoding="utf-8")


def judged(row: Labelled, column: str, shown: Shown) -> Outcome:
    labels, type = row.labels[column], TYPES[column]
    if labels:
        return Outcome(row.name, column, labels, shown, is_right(shown.value, labels, type))
    empty = ("", "no") if type == "yes/no" else ("",)
    return Outcome(row.name, column, labels, shown, shown.value in empty)


def share(outcomes: list[Outcome]) -> str:
    if not (marks := [outcome.is_right for outcome in outcomes]):
        return "none"
    return "{:.2f} ({:.2f} to {:.2f}), {} of {}".format(
        fmean(marks), *wilson(marks), sum(marks), len(marks)
    )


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
    parser.add_argument("--policy", choices=["plain", "trained"], default="plain")
    parser.add_argument("--reader", default="", help="a span reader other than the shipped one")
    parser.add_argument("--mistakes", action="store_true", help="list the wrong cells")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rows = getattr(prose_data, options.set)(options.data, options.part)
    tables = defaultdict(list)  # one for each kind of row
    for row in rows:
        tables["" if options.set == "cuad" else next(iter(row.labels))].append(row)
    outcomes, filled = [], 0
    with tempfile.TemporaryDirectory() as folder:
        write(rows, Path(folder), has_titles=options.set == "redocred")
        began = time.perf_counter()
        for table in tables.values():
            columns = [column for column in TYPES if any(column in row.labels for row in table)]
            cells = fill(Path(folder), [row.name for row in table], columns, options)
            outcomes += [judged(row, c, cells[row.name, c]) for row in table for c in row.labels]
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
    speed = {"rows": len(rows), "cells a second": filled / seconds, "gigabytes": gigabytes()}
    show(figures | speed, options.json)


if __name__ == "__main__":
    main()
