"""Memory over many updates, and on long episodes.

python benchmarks/memory.py flat [--updates N] [--json]
python benchmarks/memory.py long [--json]
"""

import argparse
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import parl_side
import psutil
import work
from report import gigabytes, show
from transformers import AutoTokenizer

from parl.config.builtin import STARTERS
from parl.config.context import plan_run
from parl.config.settings import Settings
from parl.models.loading import Loader
from parl.models.starter import new_network
from parl.train.stages import train

LONG_EPISODE = 32_768
LONG_TURNS = 4


def flat(updates: int) -> dict[str, Any]:
    """The geo recipe with small updates, its validations and checkpoints included."""
    resident: list[float] = []

    def observe(phase: str, done: int, total: int, metrics: Mapping[str, float]) -> None:
        if done:
            resident.append(psutil.Process().memory_info().rss / 1e9)

    small = ["train.tasks=2", "train.group_size=4", "train.validation_tasks=1"]
    # At geo's rate, updates this small wreck the policy, and episodes change their length.
    small.append("train.learning_rate=1e-5")
    with tempfile.TemporaryDirectory() as out:
        train(
            plan_run("train", "geo", [*small, f"train.updates={updates}"], Path(out), False),
            observe,
        )
    size = updates // 5
    means = {f"{n + 1}-{n + size}": fmean(resident[n : n + size]) for n in range(0, updates, size)}
    return {"mean_resident_gb": means, "peak_gb": gigabytes()}


def long() -> dict[str, Any]:
    """One update of eight episodes that part in their first turn and then read long results."""
    settings = Settings.model_validate(
        {
            "model": {"context_length": 2 * LONG_EPISODE, "device": "cpu"},
            "budget": {"turn_tokens": work.TURN_TOKENS, "result_chars": LONG_EPISODE},
            "starter": {"layers": 2, "width": 64, "heads": 2},
        }
    )
    tokenizer = AutoTokenizer.from_pretrained(STARTERS["starter"])
    network = new_network(tokenizer, settings.starter, seed=0)
    network.config.max_position_embeddings = settings.model.context_length

    async def search(query: str) -> str:
        # The starter's tokenizer has no longer piece for these, so each is a token.
        return "".join(Random(0).choices("#$%&*+=@^~", k=LONG_EPISODE // (LONG_TURNS - 1)))

    model = Loader(settings.model).place(network, tokenizer)
    agent = parl_side.new_agent(model, settings, LONG_TURNS, search)
    started = time.perf_counter()
    (group,) = agent.sample([replace(parl_side.task(0), question="Read.")], seed=0)
    metrics = agent.learn([group], progress=0)
    return {
        "episodes": len(group),
        "shortest_episode_tokens": min(len(e.orchestrator.token_ids) for e in group),
        "trained_tokens": metrics["trained_tokens"],
        "logprob_gap": metrics["logprob_gap"],
        "seconds": time.perf_counter() - started,
        "peak_gb": gigabytes(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["flat", "long"])
    parser.add_argument("--updates", type=int, default=500)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    show(flat(arguments.updates) if arguments.case == "flat" else long(), arguments.json)


if __name__ == "__main__":
    main()
