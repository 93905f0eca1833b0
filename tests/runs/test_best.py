"""Which checkpoint is the best."""

import json
from random import Random
from unittest.mock import patch

import pytest
from own_work import tiny_experiment

from parl.runs.checkpoints import Checkpoints, Progress
from parl.train import loop


def best_steps(folder, validations):
    """After each (reward, score), read back from the disk as a resumed run would."""
    checkpoints, steps = Checkpoints(folder), []
    for step, figures in enumerate(validations):
        checkpoints.save(checkpoints.progress().after(step, *figures), lambda _: None, keep=1)
        if step:
            steps.append(int(checkpoints.find("best").name.removeprefix("step-")))
    return steps


@pytest.mark.parametrize(
    ("validations", "expected"),
    [
        ([(0.7, 0.6), (0.6, 0.62), (0.61, 0.1)], [1, 1]),
        ([(0.7, 0.6), (0.6, 0.62), (0.69, 0.1), (0.65, 0.6), (0.65, 0.61)], [1, 1, 1, 4]),
        ([(0.7, 0.6), (0.69, 0.5), (0.6, 0.6), (0.7, 0.6)], [0, 0, 3]),
        ([(0.7, 0.6), (0.8, 0.7), (0.78, 0.65), (0.8, 0.7), (0.75, 0.9)], [1, 1, 3, 3]),
    ],
)
def test_the_best_has_the_most_reward_of_those_that_do_not_lose_to_the_start(
    tmp_path, validations, expected
):
    assert best_steps(tmp_path, validations) == expected


def test_no_chain_of_near_ties_leads_below_the_start():
    for rng in map(Random, range(300)):
        figures = [(rng.randrange(5) / 4, rng.randrange(5) / 4) for _ in range(8)]
        progress = Progress().after(0, *figures[0])
        for step in range(1, len(figures)):
            progress = progress.after(step, *figures[step])
            best, start = figures[progress.best_step], figures[0]
            assert best[0] >= start[0] or best[1] > start[1]


def train(out, model, validations, settings, resume=False):
    """With these figures for the steps' validations, in the metrics and in the traces."""
    validate = loop._validate

    def scripted(trainer, settings, family, folder, step):
        reward, score = validations[step]
        metrics = validate(trainer, settings, family, folder, step)
        trace = folder.traces("validation")[step]
        episode = json.loads(trace.read_text()) | {"reward": reward, "score": score}
        trace.write_text(json.dumps(episode) + "\n")
        return metrics | {"validation/reward": reward, "validation/score": score}

    settings = {"train.validate_every": 1, "train.updates": len(validations) - 1} | settings
    with patch.object(loop, "_validate", scripted):
        return tiny_experiment(out, model, settings).train(resume=resume)


def test_a_run_that_did_not_record_its_start_is_still_held_to_it(tmp_path, tiny_folder):
    validations = [(0.7, 0.6), (0.6, 0.62), (0.61, 0.1)]
    best = train(tmp_path, tiny_folder, validations[:2], {})
    earlier = {"step": 1, "best_step": 1, "best_value": 0.6, "start_score": None}
    (best / "progress.json").write_text(json.dumps(earlier))
    assert train(tmp_path, tiny_folder, validations, {}, resume=True).name == "step-000001"


@pytest.mark.parametrize(
    ("late", "best"), [((0.2, 0.2), "step-000001"), ((0.6, 0.6), "step-000002")]
)
def test_late_subagents_take_over_unless_they_lose_to_the_start(tmp_path, tiny_folder, late, best):
    settings = {"late_subagent.model": str(tiny_folder), "late_subagent.from_update": 2}
    assert train(tmp_path, tiny_folder, [(0.5, 0.5), (0.9, 0.9), late], settings).name == best
