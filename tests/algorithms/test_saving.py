"""An agent that is saved and restored goes on as it would have."""

import numpy as np
import pytest
import torch

import parl
from parl.algorithms import CQL, DQN
from parl.classic.actor import Actor, Job
from parl.classic.envs import Shape
from parl.classic.networks import ActorAndCritics, Scores
from parl.classic.settings import ALGORITHMS, CONTINUOUS_ONLY, choose_settings

ROWS = 6


def new_agent(name, seed):
    continuous = name in CONTINUOUS_ONLY
    settings = choose_settings(name, {"hidden": [8], "seed": seed, "threads": 0}, continuous)
    shape = Shape((3,), False, 2, continuous, False)
    if name == "CQL":  # with all that it can learn beside its model
        model = ActorAndCritics(shape, settings, 2, gaussian=True)
        return parl.Agent(CQL(model, 0.9, 0.1, 0.01, 0.01, policy_eval_start=4, with_lagrange=True))
    return parl.Agent(Actor(Job(name, "", shape, settings)).agent.alg)


def learn(agent, name, update):
    torch.manual_seed(update)
    obs, next_obs, (a, b, c) = torch.randn(ROWS, 3), torch.randn(ROWS, 3), torch.randn(3, ROWS)
    action = torch.rand(ROWS, 2) if name in CONTINUOUS_ONLY else torch.randint(2, (ROWS,))
    never = torch.zeros(ROWS, 1, dtype=torch.bool)
    batches = {
        "PolicyGradient": (obs, action, a),
        "PQN": (obs, action, a, 0.05 if update == 0 else None),
        "A2C": (obs, action, a, b, 0.01, -0.01),
        "GA3C": (obs, action, a, b, 0.01, -0.01),
        "IMPALA": (*(it[:, None] for it in (obs, action, -a.abs(), b, c)), never, never, 0.01, 0),
        "PPO": (obs, action, a, b, -c.abs(), b - a),
        "ES": ([update, 99], np.array([[1.0, 0.0], [2.0, 5.0]])),
    }
    agent.alg.learn(*batches.get(name, (obs, action, a, next_obs, never)))
    if update == 1 and isinstance(agent.alg, DQN):
        agent.alg.sync_target()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_save_restore_and_go_on_equals_an_unbroken_run(name, tmp_path):
    unbroken, restored, weights_only = (new_agent(name, seed) for seed in range(3))
    for update in range(3):
        learn(unbroken, name, update)
    unbroken.save(tmp_path / "agent.pt")
    learn(restored, name, 9)
    restored.restore(tmp_path / "agent.pt")
    weights_only.alg.model.load_state_dict(torch.load(tmp_path / "agent.pt"))
    for agent in (unbroken, restored, weights_only):
        for update in range(3, 7):
            learn(agent, name, update)
    same, other = (
        all(
            np.array_equal(it, agent.get_weights()[key])
            for key, it in unbroken.get_weights().items()
        )
        for agent in (restored, weights_only)
    )
    assert (same, other) == (True, False)


def test_from_a_file_of_weights_the_target_follows_and_a_new_rate_holds(tmp_path):
    old, shape = new_agent("DQN", 0), Shape((3,), False, 2, False, False)
    learn(old, "DQN", 0)
    torch.save(dict(old.alg.model.state_dict()), tmp_path / "plain.pt")
    old.save(tmp_path / "whole.pt")
    assert torch.load(tmp_path / "whole.pt").keys() == torch.load(tmp_path / "plain.pt").keys()
    new = parl.Agent(DQN(Scores(shape, choose_settings("DQN", {"hidden": [8]})), 0.9, lr=0.5))
    new.restore(tmp_path / "plain.pt")
    obs = torch.ones(1, 3)
    assert torch.equal(new.alg.target_model(obs), old.alg.model(obs))
    new.restore(tmp_path / "whole.pt")
    assert torch.equal(new.alg.target_model(obs), old.alg.target_model(obs))
    assert new.alg.optimizer.param_groups[0]["lr"] == 0.5


def test_an_optimiser_of_fewer_layers_starts_afresh(tmp_path):
    old, new = new_agent("DQN", 0), new_agent("DQN", 1)
    learn(old, "DQN", 0)
    old.save(tmp_path / "whole.pt")
    new.alg.optimizer = torch.optim.Adam(new.alg.model.layers[-1].parameters())
    new.restore(tmp_path / "whole.pt")
    assert not new.alg.optimizer.state


@pytest.mark.parametrize("kind", [RuntimeError, ValueError, AssertionError])
def test_weights_of_the_wrong_shape_are_caught_as_torchs_are(kind):
    agent = new_agent("DQN", 0)
    with pytest.raises(kind, match="has shape"):
        agent.set_weights({name: np.zeros(1) for name in agent.get_weights()})
