"""Episodes per second of one rollout worker and of several, on geo with a look-up that waits.

python benchmarks/rollout_workers.py [--workers 4] [--wait 1] [--concurrency 8] [--json]
"""

import argparse
import asyncio
import json
import tempfile
from dataclasses import replace
from functools import wraps
from pathlib import Path
from statistics import fmean
from typing import Any

from report import show

from parl.config.context import plan_run
from parl.swarm.tools import Tool
from parl.tasks.family import TaskFamily
from parl.toys.geo.family import geo, lookup
from parl.train.stages import train

TASKS, GROUP_SIZE = 32, 4


def slow_geo(seconds: float) -> TaskFamily:
    @wraps(lookup)
    async def waiting(*args: Any, **kwargs: Any) -> Any:
        await asyncio.sleep(seconds)
        return await lookup(*args, **kwargs)

    return replace(geo(), tools=[Tool(waiting)], subagent_tools=[Tool(waiting)])


def measure(workers: int, arguments: argparse.Namespace) -> float:
    """Over whole updates, learning included."""
    settings = {
        "task_family": "<python>:slow_geo",
        "cluster.workers": workers,
        "sampler.max_sequences": arguments.concurrency,
        "train.updates": arguments.updates,
        "train.tasks": TASKS,
        "train.group_size": GROUP_SIZE,
        "train.validation_tasks": 1,
    }
    given = {"<python>:slow_geo": lambda: slow_geo(arguments.wait)}
    with tempfile.TemporaryDirectory() as out:
        plan = plan_run("train", "geo", settings, Path(out), resume=False)
        train(replace(plan, given=given))
        lines = map(json.loads, plan.folder.metrics.read_text().splitlines())
        return TASKS * GROUP_SIZE / fmean(line["seconds"] for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--wait", type=float, default=1.0, help="seconds for each look-up")
    parser.add_argument("--concurrency", type=int, default=8, help="episodes in each worker")
    parser.add_argument("--updates", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    one, several = (measure(workers, arguments) for workers in (1, arguments.workers))
    rates = {"one worker": one, "several workers": several}
    show({"episodes per second": rates, "ratio": several / one}, arguments.json)


if __name__ == "__main__":
    main()
