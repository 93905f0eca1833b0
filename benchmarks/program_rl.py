"""RL on the example that is written with the OpenAI Agents SDK, for several seeds.

python benchmarks/program_rl.py --out DIR [--seeds 0 1 2] [--json]

Each seed's last checkpoint and the start answer the test questions greedily. Gains are means over
the seeds, with bootstrap intervals over the questions. A second call goes on with the training.
"""

import argparse
from pathlib import Path
from statistics import fmean

from report import gain, show

import parl
from parl.config.context import find_run
from parl.evaluation.held_out import evaluate
from parl.rollout.metrics import MEASURES

RECIPE = Path(__file__).parents[1] / "examples/programs/suppliers.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    runs = []
    for seed in options.seeds:
        folder = options.out / f"seed-{seed}"
        parl.Experiment(folder, recipe=RECIPE, settings={"seed": seed}).train(resume=True)
        runs.append(find_run(str(folder), "last"))
    start = evaluate(runs[0], only="start").episodes["start"]
    trained = [evaluate(run, only="trained").episodes["trained"] for run in runs]
    figures = {}
    for name in ("score", "critical_steps", "modelled_seconds"):
        before, *after = (list(map(MEASURES[name], own)) for own in (start, *trained))
        figures[name] = {
            "start": fmean(before),
            "by seed": [round(fmean(own), 2) for own in after],
            "gain": gain([fmean(new) - old for old, *new in zip(before, *after, strict=True)]),
        }
    show(figures, options.json)


if __name__ == "__main__":
    main()
