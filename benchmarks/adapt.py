"""`parl adapt` on 24 of CUAD's validation contracts, tested on other contracts.

python benchmarks/adapt.py DATA --out DIR --part validation|test [--seeds 0 1 2] [--set KEY=VALUE]

Each seed draws its own rows. Its rivals try as many jobs on them, all sampled from the start: the
best job of each column, and supervised training on those. With `--part validation`, the contracts
that a seed did not draw are the test.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import prose
import prose_data
from prose_data import Labelled
from report import gain, show

from parl.adapt.algorithm import GuidedByExamples
from parl.adapt.examples import Examples
from parl.adapt.family import with_examples
from parl.adapt.outcome import plain_episodes
from parl.adapt.search import Search
from parl.method.reward import Reward
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.groups import Group
from parl.serving.finding import find_swarm
from parl.train.algorithm import Credit

COLUMNS = ["governing law", "agreement date", "parties", "renewal term"]
ROWS = 24
Cells = dict[tuple[str, str], prose.Shown]


class OnItsOwnSamples(GuidedByExamples):
    """It learns nothing until the search has ended, so every sample is the start's."""

    samples, new_wordings = GuidedByExamples.samples + GuidedByExamples.new_wordings, 0

    def rewards(self, group: Group, progress: float, update: int) -> list[Reward]:
        self._learns = not self._explores(update)
        return super().rewards(group, progress, update)

    def credit(self, *group: Any) -> list[Credit]:
        return super().credit(*group) if self._learns else []


def write_examples(rows: list[Labelled], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["contract", *COLUMNS])
        for row in rows:
            labels = (row.labels[name][: None if name == "parties" else 1] for name in COLUMNS)
            sheet.writerow([row.name, *("; ".join(map(str.strip, own)) for own in labels)])


def adapt(corpus: Path, examples: Path, out: Path, settings: list[str]) -> int:
    """The seconds that the whole command took."""
    command = [sys.executable, "-m", "parl", "adapt", f"--corpus={corpus}", f"--out={out}"]
    command += [f"--examples={examples}", *(f"--set={each}" for each in settings)]
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr)
    return round(time.perf_counter() - began)


def best_jobs_cells(folder: Path, corpus: Path, names: list[str]) -> Cells:
    """With the best jobs that a run's search found, and no orchestrator."""
    state = json.loads((folder / "checkpoints/last/references.json").read_bytes())
    best = {name: Search(None, state[f"wordings of {name}"]).best.job(name) for name in COLUMNS}
    run = find_swarm(str(folder), None, {"tools.corpus": str(corpus)})
    blank = Examples("contract", dict.fromkeys(COLUMNS, dict.fromkeys(names, "")), [], names, [])
    family = with_examples(family_of(run, with_tasks=False), blank)
    with EnginePool.of(run) as engines:
        episodes = plain_episodes(run.settings, family, engines, best.__getitem__)
    return {
        (cell.row, column): prose.Shown("" if cell.why_empty else cell.value, cell.confidence)
        for column, episode in zip(COLUMNS, episodes, strict=True)
        for cell in episode.orchestrator.calls[0].table.cells
    }


def marks(rows: list[Labelled], cells: Cells) -> dict[tuple[str, str], bool]:
    return {
        (row.name, column): prose.judged(row, column, cells[row.key, column]).is_right
        for row in rows
        for column in COLUMNS
        if column in row.labels
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--part", choices=["validation", "test"], required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--no-rivals", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    out = options.out
    if any(out.glob("adapt-*")):
        parser.error(f"{out} holds earlier runs; name another --out")
    parts = {part: prose_data.cuad(options.data, part) for part in ("validation", options.part)}
    for part, rows in parts.items():
        (out / part).mkdir(parents=True, exist_ok=True)
        prose.write(rows, out / part, has_titles=False)
    tested, corpus = parts[options.part], out / options.part
    names = [row.key for row in tested]

    def filled(run: object, *more: str) -> Cells:
        return prose.fill(corpus, names, COLUMNS, [f"--from={run}", *more])

    shared = {
        "plain": filled("builtin:reader"),
        "start": filled("builtin:reader", "--policy=trained"),
    }
    by_seed, seconds = [], []
    for seed in options.seeds:
        known = [row for row in parts["validation"] if set(COLUMNS) <= set(row.labels)]
        Random(seed).shuffle(known)
        write_examples(known[:ROWS], sheet := out / f"examples-{seed}.csv")
        given, settings = (out / "validation", sheet), [f"seed={seed}", *options.set]
        seconds.append(adapt(*given, run := out / f"adapt-{seed}", settings))
        cells = shared | {"adapted": filled(run)}
        if not options.no_rivals:
            settings += [f"train.algorithms={__file__}:OnItsOwnSamples"]
            settings += [f"train.group_size={OnItsOwnSamples.samples}"]
            adapt(*given, rival := out / f"rival-{seed}", settings)
            cells["best samples"] = best_jobs_cells(rival, corpus, names)
            cells["trained on them"] = filled(rival, "--checkpoint=last")
        others = [row for row in tested if row not in known[:ROWS]]
        by_seed.append({policy: marks(others, own) for policy, own in cells.items()})

    figures: dict[str, object] = {"seconds": seconds}
    for policy in by_seed[0]:
        gains: dict[str, list[int]] = {}  # by contract, since its cells go together
        for own in by_seed:
            for cell, is_right in own[policy].items():
                gains.setdefault(cell[0], []).append(is_right - own["start"][cell])
        pooled = [pair for own in by_seed for pair in own[policy].items()]
        figures[policy] = {
            "right": fmean(is_right for _, is_right in pooled),
            "by seed": [round(fmean(own[policy].values()), 3) for own in by_seed],
            "gain": gain(list(map(fmean, gains.values()))),
            **{c: fmean(right for cell, right in pooled if cell[1] == c) for c in COLUMNS},
        }
    show(figures, options.json)


if __name__ == "__main__":
    main()
