import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import parl


class Net(parl.Model):
    def __init__(self, value, width=2):
        super().__init__()
        self.first = nn.Linear(width, width)
        self.tied = self.first
        self.norm = nn.BatchNorm1d(width)
        for tensor in self.state_dict().values():
            tensor.fill_(value)


class SkipsInit(parl.Algorithm):
    def __init__(self, model):
        self.model = model


def values(owner):
    return {float(x) for array in owner.get_weights().values() for x in array.flat}


def test_weights_are_copies():
    net = Net(1)
    weights = net.get_weights()
    net.set_weights(Net(2).get_weights())
    assert values(net) == {2}
    assert np.all(weights["first.weight"] == 1)


def test_weights_that_do_not_fit_change_nothing():
    net, weights = Net(1), Net(2).get_weights()
    with pytest.raises(AssertionError, match=r"norm.bias has shape \(3,\)"):
        net.set_weights(weights | {"norm.bias": np.zeros(3)})
    assert values(net) == {1}


def test_syncing_blends_parameters_and_buffers_once_and_copies_counters():
    target = Net(8)
    Net(4).sync_weights_to(target, decay=0.25)
    assert target.first.weight.unique().item() == target.norm.running_mean.unique().item() == 5
    assert target.norm.num_batches_tracked == 4


def test_syncing_refuses_what_makes_no_sense():
    net = Net(1)
    for target, decay in [(net, 0), (parl.Model(), 0), (Net(1, 3), 0), (Net(1), 1.5), (Net(1), -1)]:
        with pytest.raises(AssertionError):
            net.sync_weights_to(target, decay)


def test_an_agent_saves_a_plain_state_dict_and_restores_it(tmp_path):
    path = tmp_path / "new" / "folder" / "model.ckpt"
    parl.Agent(SkipsInit(Net(3))).save(path)
    assert list(torch.load(path)) == list(Net(0).state_dict())
    agent, other = parl.Agent(parl.Algorithm(Net(0))), Net(0)
    agent.restore(str(path))
    agent.restore(path, model=other, map_location="cpu")
    assert values(agent) == values(other) == {3}
    assert agent.algorithm is agent.alg


def test_restoring_runs_no_code(tmp_path):
    torch.save({"first.weight": subprocess.getoutput}, tmp_path / "model.ckpt")
    with pytest.raises(pickle.UnpicklingError):
        parl.Agent(SkipsInit(Net(0))).restore(tmp_path / "model.ckpt")


def test_modes_reach_the_model():
    agent = parl.Agent(SkipsInit(Net(0)))
    agent.eval()
    assert (agent.training, agent.alg.model.norm.training) == (False, False)
    agent.train()
    assert (agent.training, agent.alg.model.norm.training) == (True, True)


def test_importing_parl_and_checking_settings_load_no_torch():
    program = (
        "import sys, parl, parl.cli, parl.config.recipes as r; r.load_settings('geo');"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
