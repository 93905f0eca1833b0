"""The recipe `grpo` on parl and on TRL's GRPOTrainer: do they learn alike, and how soon?

python benchmarks/learning.py --out DIR [--seeds 3]

Each run has a process of its own, one after another, and writes DIR/SIDE-SEED.json. Seconds count
the updates alone. The final reward is the mean over the last quarter of them. DIR/learning.png has
the curves.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from report import show

from parl.config.context import plan_run
from parl.config.recipes import load_settings
from parl.toys import length

COLOURS = {"parl": "#0072B2", "trl": "#D55E00"}
# Its fastest on two cores, for prompts as short as these.
FASTEST_TRL = {"per_device_train_batch_size": 16, "activation_checkpointing": False}


def on_parl(seed: int, work: Path) -> list[dict[str, float]]:
    from parl.train.stages import train

    run = plan_run("train", "grpo", {"seed": seed}, work, resume=False)
    train(run)
    return [{key: line[key] for key in ("reward", "seconds")} for line in run.out.read_metrics()]


def on_trl(seed: int, work: Path, options: dict[str, Any]) -> list[dict[str, float]]:
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM, TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    from parl.models.cpu import is_quick_at_bfloat16

    settings, updates = load_settings("grpo"), []
    own, rank = settings.train, settings.model.lora_rank

    def reward(completions: list[list[dict[str, str]]], **_: Any) -> list[float]:
        rewards = [length.score(None, reply["content"]) for [reply] in completions]
        updates[-1]["reward"] = fmean(rewards)
        return rewards

    class Timing(TrainerCallback):
        def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
            updates.append({"seconds": -time.perf_counter()})

        def on_step_end(self, *args: Any, **kwargs: Any) -> None:
            updates[-1]["seconds"] += time.perf_counter()

    class Scheduled(GRPOTrainer):
        def create_scheduler(self, *args: Any, **kwargs: Any) -> Any:
            self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(
                self.optimizer, lambda done: min((done + 1) / 3, 1) * (1 - done / own.updates)
            )
            return self.lr_scheduler

    options = FASTEST_TRL | options
    episodes = own.tasks * own.group_size
    config = GRPOConfig(
        str(work),
        seed=seed,
        use_cpu=True,
        bf16=False,
        max_steps=own.updates,
        num_generations=own.group_size,
        gradient_accumulation_steps=episodes // options["per_device_train_batch_size"],
        max_completion_length=settings.budget.turn_tokens,
        learning_rate=own.learning_rate,
        adam_beta2=0.95,
        scale_rewards="none",
        loss_type="dapo",  # the mean over all tokens of an update
        beta=0.0,
        report_to="none",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        **options,
    )
    dtype = "bfloat16" if is_quick_at_bfloat16() else "float32"
    prompts = [[{"role": "user", "content": row["question"]}] for row in length.questions()]
    Scheduled(
        AutoModelForCausalLM.from_pretrained(settings.model.name, dtype=dtype),
        reward,
        config,
        Dataset.from_dict({"prompt": prompts}),
        callbacks=[Timing()],
        peft_config=LoraConfig(
            task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
        ),
    ).train()
    return updates


def plot(runs: dict[str, list[list[dict[str, float]]]], path: Path) -> None:
    from matplotlib.figure import Figure

    own = load_settings("grpo").train
    figure = Figure(figsize=(8, 3), layout="constrained")
    by_episodes, by_seconds = figure.subplots(1, 2, sharey=True)
    for side, seeds in runs.items():
        for seed, updates in enumerate(seeds):
            rewards = [update["reward"] for update in updates]
            style = {"color": COLOURS[side], "linewidth": 1, "label": None if seed else side}
            episodes = accumulate(own.tasks * own.group_size for _ in updates)
            by_episodes.plot(list(episodes), rewards, **style)
            by_seconds.plot(list(accumulate(each["seconds"] for each in updates)), rewards, **style)
    by_episodes.set(xlabel="episodes", ylabel="mean reward of an update")
    by_seconds.set(xlabel="seconds")
    by_seconds.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trl-options", type=json.loads, default={}, metavar="JSON")
    parser.add_argument("--one", metavar="SIDE-SEED", help="only this run, such as trl-0")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.one:
        side, seed = options.one.split("-")
        with tempfile.TemporaryDirectory() as folder:
            given = int(seed), Path(folder)
            updates = on_parl(*given) if side == "parl" else on_trl(*given, options.trl_options)
        (options.out / f"{options.one}.json").write_text(json.dumps(updates))
        return
    runs: dict[str, list[list[dict[str, float]]]] = {side: [] for side in COLOURS}
    for seed in range(options.seeds):
        for side, seeds in runs.items():
            command = [sys.executable, *sys.argv, f"--one={side}-{seed}"]
            quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
            subprocess.run(command, check=True, stdout=sys.stderr, env=quiet)
            seeds.append(json.loads((options.out / f"{side}-{seed}.json").read_text()))
    plot(runs, options.out / "learning.png")
    figures = {
        side: {
            "first reward": [round(run[0]["reward"], 1) for run in seeds],
            "final reward": [
                round(fmean(each["reward"] for each in run[-len(run) // 4 :]), 1) for run in seeds
            ],
            "seconds": [round(sum(each["seconds"] for each in run)) for run in seeds],
        }
        for side, seeds in runs.items()
    }
    speedup = sum(figures["trl"]["seconds"]) / sum(figures["parl"]["seconds"])
    show(figures | {"speedup": speedup}, options.json)


if __name__ == "__main__":
    main()
