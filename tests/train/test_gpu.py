"""Whole runs on a GPU. Where there is one, most other tests choose it too."""

import shutil

import pytest
import torch
from own_work import assert_same_learning, metrics_of, tiny_experiment

import parl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ON_A_GPU = {"model.device": "cuda", "train.learning_rate": 1e-3, "train.adam_epsilon": 1e-3}


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_a_resumed_run_learns_as_an_unbroken_one(tmp_path, tiny_folder, lora_rank):
    settings = ON_A_GPU | {"model.lora_rank": lora_rank, "model.dtype": "float32"}
    tiny_experiment(tmp_path / "whole", tiny_folder, settings).train()
    shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    shutil.rmtree(tmp_path / "broken/checkpoints/step-000002")
    tiny_experiment(tmp_path / "broken", tiny_folder, settings).train(resume=True)
    assert_same_learning(tmp_path / "whole", tmp_path / "broken", steps=[2])


@pytest.mark.parametrize("sharded", [False, True])
def test_actors_that_share_a_gpu_learn_as_one_process_does(
    tmp_path, tiny_folder, connected, sharded
):
    settings = ON_A_GPU | {"model.dtype": "float32"}
    tiny_experiment(tmp_path / "alone", tiny_folder, settings).train()
    settings |= {"cluster.workers": 2, "cluster.gpus": 0.25, "cluster.sharded": sharded}
    tiny_experiment(tmp_path / "spread", tiny_folder, settings).train()
    assert_same_learning(tmp_path / "alone", tmp_path / "spread")


def test_a_sharded_learner_in_bfloat16_agrees_with_its_workers(tmp_path, tiny_folder, connected):
    settings = ON_A_GPU | {"cluster.workers": 1, "cluster.gpus": 0.25, "cluster.sharded": True}
    tiny_experiment(tmp_path, tiny_folder, settings).train()
    assert all(m["gradient_norm"] > 0 and m["logprob_gap"] < 0.2 for m in metrics_of(tmp_path))


def test_a_remote_object_gets_the_gpu_that_it_reserves(connected):
    @parl.remote_class(n_gpu=1)
    class Adder:
        def add(self, count):
            return torch.arange(count, device="cuda").sum().item()

    adder = Adder()
    assert adder.add(5) == 10
    adder.destroy()


def test_the_router_trains_on_a_gpu_and_gives_the_same_answers_on_a_cpu(tmp_path):
    records = [
        {"columns": [[f"{n}.{n}"], [f"{n}@b.org"], ["a" * n]], "types": ["number", "mail", "word"]}
        for n in range(1, 20)
    ]
    settings = {"model.device": "cuda", "input.encoder": "", "input.size": 16}
    settings |= {"train.epochs": 2, "specialists.epochs": 1, "gates.epochs": 1}
    on_gpu = parl.router.Annotator.train(records, records, tmp_path, settings).evaluate(records)
    assert on_gpu["macro_f1"] == 1
    assert parl.router.Annotator.load(tmp_path).evaluate(records) == on_gpu
