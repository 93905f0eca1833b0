"""Whole runs: they learn, and resuming them changes nothing."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import tiny_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from parl.config.builtin import STARTERS
from parl.config.context import find_run, plan_run
from parl.episode import Episode
from parl.errors import ParlError
from parl.evaluation.held_out import evaluate
from parl.train.sft.warm_start import warm_start
from parl.train.stages import train

SHORT = [
    "model.device=cpu",
    "train.updates=4",
    "train.tasks=3",
    "train.group_size=6",
    "train.validate_every=2",
    "train.validation_tasks=1",
    "train.checkpoint_every=2",
    "eval.tasks=1",
]
TINY_STARTER = ["warm_start.updates=4", "warm_start.checkpoint_every=2", "warm_start.episodes=2"]


class Stop(Exception):
    pass


def stop_after(step):
    def observe(phase, done, total, metrics):
        if done == step:
            raise Stop

    return observe


def plan(out, *overrides, command="train", resume=False):
    return plan_run(command, "geo", [*SHORT, *overrides], out, resume)


def metrics(out):
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if name != "seconds"} for line in lines]


def assert_same_run(one, other):
    assert metrics(one) == metrics(other)
    assert [line["step"] for line in metrics(one)] == [1, 2, 3, 4]
    assert sum(line["trained_tokens"] > 0 for line in metrics(one)) >= 3
    last, other_last = (out / "checkpoints" / "last" for out in (one, other))
    files = [file.name for file in last.glob("*.safetensors")]
    assert len(files) == 2  # the weights and the optimiser
    for name in files:
        torch.testing.assert_close(
            load_file(last / name), load_file(other_last / name), rtol=0, atol=0
        )
    assert (last / "progress.json").read_text() == (other_last / "progress.json").read_text()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(plan(out))
    return out


@pytest.mark.slow
def test_it_learns_to_work_in_parallel_and_keeps_its_other_skills(tmp_path):
    overrides = ["train.updates=16", "train.validation_tasks=3", "eval.tasks=14"]
    train(plan_run("train", "geo", overrides, tmp_path, resume=False))
    policies = evaluate(find_run(str(tmp_path))).summary()["policies"]
    trained, start, serial = (policies[name]["wide"] for name in ("trained", "start", "serial"))
    assert trained["score"] >= 0.9
    assert start["score"] <= trained["score"] - 0.1
    assert serial["critical_steps"] >= 3 * trained["critical_steps"]
    assert serial["subagents"] == 0
    for kind in ("deep", "narrow"):
        before, after = (policies[name][kind]["score"] for name in ("start", "trained"))
        assert before >= 0.9
        assert after >= max(before - 0.08, 0.9)  # one of the 14 tasks


@pytest.mark.slow
def test_the_starter_is_small_and_seldom_delegates():
    assert sum(file.stat().st_size for file in STARTERS["starter"].iterdir()) <= 3_000_000
    run_context = find_run("geo", overrides=["eval.temperature=1", "eval.tasks=28"])
    policies = evaluate(run_context).summary()["policies"]
    assert "trained" not in policies
    rates = [kind["delegation_rate"] for kind in policies["start"].values()]
    assert 0 < sum(rates) / len(rates) <= 0.2


def test_log_probs_agree_at_every_update(unbroken):
    assert max(line["logprob_gap"] for line in metrics(unbroken)) < 1e-4


def test_a_run_folder_holds_annealed_metrics_traces_and_a_loadable_model(unbroken):
    lambdas = [line["lambda_parallel"] for line in metrics(unbroken)]
    assert lambdas == pytest.approx([0.1, 0.2 / 3, 0.1 / 3, 0])
    assert ["validation/score" in line for line in metrics(unbroken)] == [False, True] * 2

    def trace(name):
        return [*map(Episode.from_json, (unbroken / "traces" / name).read_bytes().splitlines())]

    before, after = trace("step-000000-validation.jsonl"), trace("step-000004-validation.jsonl")
    assert [episode.task_id for episode in before] == [episode.task_id for episode in after]
    assert {e.orchestrator.turns[0].trainable for e in trace("step-000002-train.jsonl")} == {True}

    last = unbroken / "checkpoints" / "last"
    trained, start = (AutoModelForCausalLM.from_pretrained(p) for p in (last, unbroken / "starter"))
    assert not torch.equal(trained.lm_head.weight, start.lm_head.weight)
    assert AutoTokenizer.from_pretrained(last).chat_template


@pytest.mark.parametrize(
    ("how", "exit_status"),
    [pytest.param(signal.SIGKILL, -9, marks=pytest.mark.slow), (signal.SIGINT, 130)],
    ids=["kill", "ctrl-c"],
)
def test_resume_changes_nothing(unbroken, tmp_path, how, exit_status):
    command = [sys.executable, "-m", "parl", "train", "--out", str(tmp_path), "--no-eval"]
    with subprocess.Popen(
        [*command, *(f"--set={override}" for override in SHORT)],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (tmp_path / "checkpoints" / "step-000002").exists():
            time.sleep(0.01)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == exit_status
    assert len(metrics(tmp_path)) < 4
    subprocess.run([*command, "--resume"], check=True, capture_output=True)
    assert_same_run(unbroken, tmp_path)


def test_a_lora_run_resumes_from_between_checkpoints_and_loads(tmp_path):
    lora = ["model.lora_rank=4", "train.learning_rate=1e-3"]
    train(plan(tmp_path / "whole", *lora))
    with pytest.raises(Stop):
        train(plan(tmp_path / "broken", *lora), stop_after(3))
    moved = (tmp_path / "broken").rename(tmp_path / "moved")
    train(plan(moved, *lora, resume=True))
    assert_same_run(tmp_path / "whole", moved)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "whole" / "checkpoints" / "last")
    assert any("lora_B" in name and p.any() for name, p in loaded.named_parameters())


def test_references_and_the_gate_resume_too(tmp_path):
    stateful = ["reward.trace_weight=1", "reward.toggle.period=1", "train.task_pool=4"]
    stateful += ["memory.admit=learned", "train.temperature=1.3"]
    train(plan(tmp_path / "whole", *stateful))
    with pytest.raises(Stop):
        train(plan(tmp_path / "broken", *stateful), stop_after(3))
    train(plan(tmp_path / "broken", *stateful, resume=True))
    assert metrics(tmp_path / "whole") == metrics(tmp_path / "broken")
    whole, broken = (tmp_path / name / "checkpoints" / "last" for name in ("whole", "broken"))
    for name in ("references.json", "gate.safetensors", "model.safetensors"):
        assert (whole / name).read_bytes() == (broken / name).read_bytes()
    assert 0 < len(json.loads((whole / "references.json").read_text())["costs"]) <= 4
    assert load_file(whole / "gate.safetensors")["weights"].any()
    assert "trained" in evaluate(find_run(str(tmp_path / "whole"))).episodes


def test_a_warm_start_can_go_on_from_the_packaged_starter(tmp_path):
    overrides = [*TINY_STARTER, "starter.from_scratch=false"]
    warm_start(plan(tmp_path, *overrides, command="warm-start"))
    assert metrics(tmp_path)[0]["loss"] < 0.1


@pytest.mark.slow
def test_a_new_starter_learns_and_resumes(tmp_path):
    warm_start(plan(tmp_path / "whole", *TINY_STARTER, command="warm-start"))
    broken = plan(tmp_path / "broken", *TINY_STARTER, command="warm-start", resume=True)
    with pytest.raises(Stop):
        warm_start(broken, stop_after(3))
    warm_start(broken)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    losses = [line["loss"] for line in metrics(tmp_path / "whole")]
    assert losses[-1] < losses[0] - 0.2


@pytest.mark.parametrize(("architecture", "lora_rank"), [("gpt2", 2), ("mistral", 0)])
def test_another_model_goes_through_warm_start_rl_and_evaluation(tmp_path, architecture, lora_rank):
    model = tiny_model(architecture, max_position_embeddings=4096)
    model.save_pretrained(tmp_path / "model")
    overrides = [
        f"model.name={tmp_path / 'model'}",
        f"model.lora_rank={lora_rank}",
        "warm_start.before_rl=true",
        "warm_start.updates=2",
        "warm_start.episodes=2",
        "train.updates=1",
        "budget.turn_tokens=4",
    ]
    train(plan(tmp_path / "run", *overrides))
    assert len(metrics(tmp_path / "run" / "warm-start")) == 2
    (line,) = metrics(tmp_path / "run")
    assert line["logprob_gap"] < 1e-4
    summary = evaluate(find_run(str(tmp_path / "run"))).summary()
    assert summary["policies"]["trained"]["wide"]["stop_reasons"]["turn_too_long"] == 1


def test_a_run_that_cannot_start_leaves_room_for_the_next_try(tmp_path):
    with pytest.raises(ParlError, match="cannot load the model"):
        train(plan(tmp_path, "model.name=no-such-owner/no-such-model"))
    assert not plan(tmp_path).folder.exists


def test_a_truncated_checkpoint_is_named(unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path, symlinks=True, dirs_exist_ok=True)
    weights = tmp_path / "checkpoints" / "last" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:100_000])
    with pytest.raises(ParlError, match="step-000004 is damaged"):
        train(plan(tmp_path, resume=True))
