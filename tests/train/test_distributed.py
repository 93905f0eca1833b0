"""Training on a real cluster of two nodes, against the same run in one process."""

import asyncio
import json
import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from own_work import assert_same_learning, metrics_of, tiny_experiment, untied
from servers import TokenServerStandIn, serving

from parl import ParlError
from parl.config.context import plan_run
from parl.swarm.event_loop import run_to_end
from parl.toys.geo import geo
from parl.train.cluster.actors import Died, RayActor
from parl.train.stages import train

pytestmark = pytest.mark.usefixtures("connected")

SHORT_GEO = [
    "task_family=test_distributed:geo_with_a_fault",
    "model.device=cpu",
    "train.updates=2",
    "train.tasks=5",
    "train.group_size=6",
    "train.validation_tasks=1",
    "train.checkpoint_every=1",
]


def geo_with_a_fault():
    """The process that scores a training episode while there is a file `fault` ends."""
    family, drawn = geo(), []

    def score(task, response):
        drawn.append(task)
        if len(drawn) == 8:  # past the first validation
            try:
                Path("fault").unlink()
                sys.exit()  # harder to notice than a signal, which leaves no thread running
            except FileNotFoundError:
                pass
        return family.score(task, response)

    return replace(family, score=score)


@pytest.mark.slow
def test_two_learners_and_a_killed_worker_learn_as_one_process_does(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    train(plan_run("train", "geo", SHORT_GEO, Path("alone"), resume=False))
    Path("fault").touch()
    spread = ["cluster.workers=2", "cluster.subagent_workers=1", "cluster.learners=2"]
    train(plan_run("train", "geo", SHORT_GEO + spread, Path("spread"), resume=False))
    assert "has died; its groups run again" in caplog.text
    assert all(line["subagents"] > 0 for line in metrics_of(Path("spread")))
    assert_same_learning(Path("alone"), Path("spread"))


@pytest.mark.slow
def test_sharded_learners_resume_any_checkpoint_and_learn_as_one_does(tmp_path, tiny_folder):
    def run(name, *stages):
        settings = {
            "train.learning_rate": 1e-3,
            "train.adam_epsilon": 1e-3,  # or rounding in tiny gradients becomes whole steps
            "model.microbatch_tokens": 1,  # a pass for each episode, which do not divide evenly
            "train.tasks": 3,
            "model.activation_checkpointing": "on",
        }
        for updates, changes in enumerate(stages, 1):
            changes = settings | changes | {"train.updates": updates}
            tiny_experiment(tmp_path / name, tiny_folder, changes).train(resume=True)
        return tmp_path / name

    alone = {"cluster.workers": 0, "cluster.learners": 1, "cluster.sharded": False}
    sharded = {"cluster.workers": 1, "cluster.learners": 2, "cluster.sharded": True}
    assert_same_learning(run("alone", *[alone] * 3), run("mixed", alone, sharded, alone), (2, 3))


@pytest.mark.slow
def test_sharded_learners_keep_a_server_up_to_date(tmp_path, tiny_folder):
    stand_in = TokenServerStandIn(tiny_folder)
    with serving(stand_in) as server:
        settings = {"sampler.server": "sglang", "sampler.endpoint": server.url}
        settings |= {"subagent.model": tiny_folder, "cluster.subagent_workers": 1}
        settings |= {"cluster.workers": 1, "cluster.learners": 2, "cluster.sharded": True}
        settings |= {"model.dtype": "bfloat16", "model.lora_rank": 0}  # as on a GPU
        tiny_experiment(tmp_path, tiny_folder, settings).train()
    # The learners compute in bfloat16 and the server in float32, so the two never quite agree.
    assert all(m["gradient_norm"] > 0 and m["logprob_gap"] < 0.3 for m in metrics_of(tmp_path))
    assert len(stand_in.loaded) == 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sglang", "vllm"])
def test_the_8b_recipe_samples_from_one_adapter_while_it_learns_the_next(
    tmp_path, tiny_folder, kind
):
    stand_in = TokenServerStandIn(tiny_folder, most_adapters=2)
    with serving(stand_in) as server:
        settings = {"sampler.server": kind, "sampler.endpoint": server.url, "budget.subagents": 0}
        settings |= {"cluster.workers": 1, "cluster.learners": 1, "train.updates": 4}
        settings |= {"cluster.gpus": 0.0, "cluster.cpus": 1, "train.learning_rate": 1e-2}
        tiny_experiment(tmp_path, tiny_folder, settings, recipe="qwen3-8b").train()
    lines = metrics_of(tmp_path)
    assert all(line["gradient_norm"] > 0 and line["unscored"] == 0 for line in lines)
    assert (lines[0]["staleness"], lines[2]["staleness"]) == (0, 1)
    assert lines[2]["logprob_gap"] > 1e-3 > lines[0]["logprob_gap"]
    assert (len(stand_in.loaded), list(stand_in.models)) == (4, [None])  # all but the third's
    assert not (tmp_path / "served").exists()


@pytest.mark.slow
def test_sampling_runs_ahead_within_its_bound_and_resume_skips_no_task(tmp_path, tiny_folder):
    fault = tmp_path / "fault"

    def stops_once(episode) -> float:
        if fault.exists() and (tmp_path / "ahead" / "checkpoints" / "step-000001").exists():
            fault.unlink()
            raise ValueError("stop")
        return 0.0

    def run(name, changes):
        changes |= {"train.updates": 4, "train.validate_every": 1, "model.lora_rank": 2}
        experiment = tiny_experiment(
            tmp_path / name, tiny_folder, changes, reward_terms=[stops_once]
        )
        experiment.train(resume=True)
        traces = sorted((tmp_path / name / "traces").glob("*-train.jsonl"))
        return [json.loads(trace.read_text().splitlines()[0])["task_id"] for trace in traces]

    fault.touch()
    with pytest.raises(ParlError, match="stop"):  # with updates 2 and 3 under way
        run("ahead", {"cluster.workers": 1, "cluster.staleness": 1})
    assert run("ahead", {}) == run("alone", {})
    lines = metrics_of(tmp_path / "ahead")
    assert {line["staleness"] for line in lines} <= {0, 1}
    assert lines[2]["staleness"] == 1
    assert lines[2]["logprob_gap"] > 1e-3 > lines[1]["logprob_gap"]


def test_a_cancelled_call_ends_in_its_actor_and_a_killed_actor_is_an_error():
    class Sleeper:
        awake = True

        async def sleep(self):
            self.awake = False
            try:
                await asyncio.sleep(600)
            finally:
                self.awake = True

        def state(self):
            return os.getpid(), self.awake

    async def until_awake(actor, wanted):
        while (state := await actor.call("state"))[1] != wanted:
            await asyncio.sleep(0.05)
        return state[0]

    async def use(actor):
        await actor.build(Sleeper)
        sleeping = asyncio.create_task(actor.call("sleep"))
        await until_awake(actor, False)
        sleeping.cancel()
        os.kill(await until_awake(actor, True), 9)
        await actor.call("sleep")

    actor = RayActor.start("sleeper", cpus=1, gpus=0)
    with pytest.raises(Died, match="sleeper has died"):
        run_to_end(asyncio.wait_for(use(actor), 60))
    actor.stop()


def test_a_mistake_in_a_worker_is_a_message_and_frees_the_cluster(tmp_path, tiny_folder):
    def broken(task, response):
        return untied(task, response) / 0

    with pytest.raises(ParlError, match="cluster is full: rollout worker 6"):
        tiny_experiment(tmp_path, tiny_folder, {"cluster.workers": 6}, score=broken).train()
    with pytest.raises(ParlError, match="ZeroDivisionError"):
        tiny_experiment(tmp_path, tiny_folder, {"cluster.workers": 1}, score=broken).train(True)


def geo_with_state():
    def score(task, response, environment):
        return geo().score(task, response) * (environment == task.id)

    return replace(geo(), score=score, environment=lambda task: nullcontext(task.id))


@pytest.mark.slow
def test_workers_and_environments_learn_on_a_cluster_as_in_one_process(tmp_path):
    shape = [*SHORT_GEO, "task_family=test_distributed:geo_with_state", "train.updates=1"]
    shape += ["worker.scout.output_price=100", "worker.idle.temperature=1", "reward.cost_weight=1"]
    train(plan_run("train", "geo", shape, tmp_path / "alone", resume=False))
    spread = [*shape, "cluster.workers=1", "cluster.subagent_workers=1"]
    train(plan_run("train", "geo", spread, tmp_path / "spread", resume=False))
    (one,), (other,) = (metrics_of(tmp_path / name) for name in ("alone", "spread"))
    assert one["cost"] == pytest.approx(other["cost"])
    assert min(one["cost"], one["score"]) > 0
    assert (one["score"], one["r_cost"]) == pytest.approx((other["score"], other["r_cost"]))
