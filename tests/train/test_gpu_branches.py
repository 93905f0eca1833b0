"""What a GPU chooses, forced on a CPU."""

import sys

import torch
from tiny_models import tiny_model
from training_doubles import sampled

from parl.device import choose_device
from parl.method.loss import LossSettings
from parl.train.cluster.fsdp import FSDPLearner


def test_a_sharded_learner_steps_though_its_optimiser_was_fused(tmp_path, monkeypatch):
    monkeypatch.setattr("parl.train.cluster.ddp._use_the_nodes_interface", lambda: None)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    model = tiny_model()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    learner = FSDPLearner(model, [optimizer], 2048, LossSettings(), 1.0)
    sequence = sampled(model, [5, 6, 7], advantage=1.0)
    before = model.network.model.norm.weight.clone()
    learner.join(0, 1, tmp_path / "meeting")
    try:
        learner.learn([sequence])
    finally:
        torch.distributed.destroy_process_group()
    assert not torch.equal(model.network.model.norm.weight, before)


def test_attention_never_goes_to_cudnn():
    torch.backends.cuda.enable_cudnn_sdp(True)
    choose_device("auto")
    assert not torch.backends.cuda.cudnn_sdp_enabled()
