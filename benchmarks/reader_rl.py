"""The reader's orchestrator after RL, on collections and fields that RL never saw.

python benchmarks/reader_rl.py DATA RUN --part validation|test [--json]

RUN is from examples/train_reader.py. Gains are in the share of cells that are right, with bootstrap
intervals over documents. The wide table is the shipped reader's, of two columns of every contract.
One agent with the same workers would make the same plan, and then read one cell after another.
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import prose
import prose_data
from adapt import COLUMNS
from prose_data import Labelled
from report import gain, show

import parl
from parl.ask.answering import Answer
from parl.rollout.table_workers import _span_model

WIDE = "Governing law and agreement date of every contract"


def marks(rows: list[Labelled], folder: Path, options: list[str]) -> dict[str, list[bool]]:
    """By document, whether each of its cells is right."""
    tables, found = defaultdict(list), {}
    for row in rows:
        tables[tuple(COLUMNS if "parties" in row.labels else row.labels)].append(row)
    for columns, table in tables.items():
        cells = prose.fill(folder, [row.key for row in table], list(columns), options)
        for row in table:
            asked = (column for column in columns if column in row.labels)
            found[row.name] = [prose.judged(row, c, cells[row.key, c]).is_right for c in asked]
    return found


def gains(new: dict[str, list[bool]], old: dict[str, list[bool]]) -> list[float]:
    size = fmean(map(len, new.values()))
    return [(sum(new[name]) - sum(old[name])) / size for name in new]


def wide_table(folder: Path) -> dict[str, float]:
    def ask() -> tuple[Answer, float]:
        _span_model.cache_clear()  # which has kept what it read
        swarm, began = parl.Swarm.load("builtin:reader", corpus=folder), time.perf_counter()
        return asyncio.run(swarm.ask(WIDE)), time.perf_counter() - began

    answer, clock = ask()
    with patch("parl.tables.filling._ROWS_AT_ONCE", 1):
        _, serial_clock = ask()
    top = answer.transcript
    cells = [cell.modelled_seconds for cell in top.descendants]
    return {
        "cells": len(cells),
        "modelled seconds": top.modelled_seconds,
        "one agent's": top.modelled_seconds - max(cells) + sum(cells),
        "seconds by the clock": clock,
        "one agent's by the clock": serial_clock,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run")
    parser.add_argument("--part", choices=["validation", "test"], required=True)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    policies = {
        "plain": ["--from=builtin:reader", "--policy=plain"],
        "start": ["--from=builtin:reader", "--policy=trained"],
        "RL": [f"--from={options.run}", "--policy=trained"],
    }
    figures: dict[str, object] = {}
    for name in ("redocred", "cuad"):
        rows = getattr(prose_data, name)(options.data, options.part)
        with tempfile.TemporaryDirectory() as folder:
            prose.write(rows, Path(folder), has_titles=name == "redocred")
            own = {policy: marks(rows, Path(folder), how) for policy, how in policies.items()}
            figures[name] = {
                **{policy: fmean(chain(*found.values())) for policy, found in own.items()},
                **{f"RL over {p}": gain(gains(own["RL"], own[p])) for p in ("start", "plain")},
            }
            if name == "cuad":
                figures["wide table"] = wide_table(Path(folder))
    show(figures, options.json)


if __name__ == "__main__":
    main()
