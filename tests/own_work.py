"""A small piece of a user's own work, for a tiny random model."""

import json
import zlib
from unittest.mock import patch

import pytest

import parl

TASKS = [{"question": f"Double A{number} please", "answer": 2 * number} for number in range(12)]
QUICK = {
    "budget.turn_tokens": 4,
    "train.updates": 2,
    "train.tasks": 2,
    "train.group_size": 3,
    "train.learning_rate": 0.05,
    "train.validation_tasks": 1,
    "train.checkpoint_every": 1,
    "warm_start.updates": 2,
    "warm_start.episodes": 2,
    "model.device": "cpu",
}


def double(part: str) -> int:
    """Twice a part's number."""
    return 2 * int(part[1:])


def untied(task, response):
    """Random text must differ in reward, or there would be nothing to learn from."""
    return zlib.crc32(response.encode()) / 2**32


def tiny_experiment(out, model, settings=(), **more):
    arguments = {"tasks": TASKS, "tools": [double], "score": untied} | more
    return parl.Experiment(out, model=model, settings=QUICK | dict(settings), **arguments)


def train_to_the_last(experiment):
    """With every validation tied, the best checkpoint is the last, and not by chance the start."""
    with patch("parl.method.reward.Rewarder.validation_reward", return_value=0.0):
        return experiment.train()


def metrics_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def moments(run, step):
    """After the first step, Adam's first moment is a tenth of the gradient."""
    import torch
    from safetensors.torch import load_file

    saved = load_file(run / "checkpoints" / f"step-{step:06d}" / "optimizer.safetensors")
    return torch.cat([saved[name].flatten() for name in sorted(saved) if name.endswith("exp_avg")])


def assert_same_learning(one, other, steps=(1, 2)):
    for step in steps:
        expected = moments(one, step)
        assert (moments(other, step) - expected).norm() < 1e-4 * expected.norm()
    for line, other_line in zip(metrics_of(one), metrics_of(other), strict=True):
        del line["seconds"], other_line["seconds"]
        assert other_line == pytest.approx(line, abs=1e-4, rel=1e-3)
