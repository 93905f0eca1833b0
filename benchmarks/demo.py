"""The demo for several seeds, with its time, and beside what else its samples could have bought.

python benchmarks/demo.py --out DIR [--seeds 0 1 2] [--json]

`demo` is what the command prints. `unfamiliar` is the score on many more tasks of that kind, where
two baselines join in: supervised training on the best episode of each group, with the demo's other
settings, and the start's best of as many samples as a group has, chosen by the gold answer.
A second call goes on where the first stopped, and times only the rest of that run.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean

from report import gain, show

from parl import SwarmAlgorithm
from parl.method.reward import Reward
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.serving.finding import find_swarm
from parl.tasks.splits import of_kinds

KIND, TASKS = "unfamiliar", 150
SHORT = {"budget.turn_tokens": 200}  # a turn that repeats itself would take most of the time


class OnTheBest(SwarmAlgorithm):
    """Rejection sampling: a group's best episode is a demonstration, if it scored at all."""

    def advantages(self, rewards: Sequence[Reward]) -> list[float]:
        best = max(rewards, key=lambda reward: reward.total)
        return [float(reward is best and reward.total > 0) for reward in rewards]


def train(out: Path, *options: str) -> int:
    """The seconds that the command took."""
    if not (timed := out / "seconds").exists():
        command = [sys.executable, "-m", "parl", "train", "demo", f"--out={out}", "--resume"]
        command, began = [*command, *options], time.monotonic()
        subprocess.run(command, check=True, stdout=sys.stderr)
        timed.write_text(str(round(time.monotonic() - began)))
    return int(timed.read_text())


def scores(folder: Path, is_trained: bool = True, is_sampled: bool = False) -> list[float]:
    """Of each task: the greedy episode's, or the best of a group's."""
    run = find_swarm(str(folder), "last", SHORT)
    family, own = of_kinds(family_of(run), [KIND], "kinds"), run.settings.train
    size, temperature = (own.group_size, own.temperature) if is_sampled else (1, 0)
    tasks = [task for task in family.held_out_tasks("test", Random(0), TASKS) for _ in range(size)]
    with EnginePool.of(run) as engines:
        runner = RolloutRunner.of(run.settings, family, run.subagent, engines.frozen)
        model = engines.trained(run.checkpoint) if is_trained else engines.start()
        swarm = runner.delegating(model, temperature)
        each = [episode.score for episode in runner.roll_out(swarm, tasks, 0)]
    return [max(each[at : at + size]) for at in range(0, len(each), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    runs = {seed: options.out / f"demo-{seed}" for seed in options.seeds}
    seconds = [train(run, f"--set=seed={seed}") for seed, run in runs.items()]
    printed = [json.loads((run / "evaluation.json").read_bytes()) for run in runs.values()]
    demo = {
        f"{kind}, {policy}": [
            "{score:.2f} in {modelled_seconds:.1f}".format_map(one["policies"][policy][kind])
            for one in printed
        ]
        for policy, kinds in printed[0]["policies"].items()
        for kind in kinds
    }
    rivals = [options.out / f"on-the-best-{seed}" for seed in runs]
    for seed, rival in zip(runs, rivals, strict=True):
        changes = f"seed={seed}", "train.policy=swarm", f"train.algorithms={__file__}:OnTheBest"
        train(rival, "--no-eval", *(f"--set={change}" for change in changes))
    first = runs[options.seeds[0]]
    start = scores(first, is_trained=False)
    by_policy = {
        "RL": list(map(scores, runs.values())),
        "supervised on the best": list(map(scores, rivals)),
        "best of a group": [scores(first, is_trained=False, is_sampled=True)],
    }
    figures: dict[str, object] = {"start": fmean(start)}
    for policy, seeds in by_policy.items():
        gains = [fmean(new) - old for old, *new in zip(start, *seeds, strict=True)]
        figures[policy] = {"by seed": [round(fmean(own), 2) for own in seeds], "gain": gain(gains)}
    show({"seconds": seconds, "demo": demo, KIND: figures}, options.json)


if __name__ == "__main__":
    main()
