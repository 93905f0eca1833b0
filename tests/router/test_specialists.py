"""The gates, the fusion and the orchestrator, around models as a user would write them."""

import threading

import pytest
import torch
from torch import nn

from parl.router import (
    AlignmentProjection,
    FrozenSpecialist,
    RWKVStateFusion,
    SpecialistRouter,
    SwarmOrchestrator,
)

MODES = ["weighted_sum", "gated", "concat_project"]


class Expert(nn.Module):
    def __init__(self, barrier=None):
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(10, 9), nn.Dropout(0.5)
        self.barrier, self.seen = barrier, []

    def forward(self, input_ids, mask=None):
        self.seen.append(input_ids[:, 0].tolist())
        if self.barrier:
            self.barrier.wait(timeout=30)
        return {"state": self.dropout(self.embedding(input_ids)).sum(1).view(-1, 1, 3, 3)}


class Primary(nn.Module):
    def forward(self, input_ids, mask=None, initial_state=None):
        own = input_ids.float().sum(1)
        return own if initial_state is None else own + initial_state.sum((1, 2, 3))


def swarm_of(experts, mode="weighted_sum"):
    """Its routing vector is the gates' logits."""
    specialists = [FrozenSpecialist(e, AlignmentProjection(1, 3, 2, 4)) for e in experts]
    count = len(experts)
    swarm = SwarmOrchestrator(Primary(), specialists, RWKVStateFusion(2, 4, count, mode), count)
    swarm.router.load_state_dict({"gate.weight": torch.eye(count), "gate.bias": torch.zeros(count)})
    return swarm


IDS = torch.tensor([[1, 2], [3, 4], [5, 6]])
ROUTING = torch.tensor([[-9.0, -9, -9], [9, -9, -9], [9, 9, -9]])


def test_gates_do_not_compete():
    router = SpecialistRouter(2, 3)
    router.load_state_dict({"gate.weight": torch.ones(3, 2), "gate.bias": torch.zeros(3)})
    assert router(torch.tensor([[0.5, 0.5]]))[0].tolist() == pytest.approx([0.7311] * 3, abs=1e-4)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("weighted_sum", [0, 1, 3.25]), ("gated", [0, 1, 3.25]), ("concat_project", [0, 1, 5])],
)
def test_fusion_worked_by_hand(mode, expected):
    fusion = RWKVStateFusion(1, 1, 3, mode)
    with torch.no_grad():  # the first two agents weigh 1 : 3
        if mode == "gated":
            fusion.gates[:] = torch.tensor([1, 3, 100]).log()
        if mode == "weighted_sum":
            fusion.summary.weight[:] = 1
            fusion.query[0, 0] = torch.tensor(3).log() / 3
    states = [torch.full((3, 1, 1, 1), value) for value in (1.0, 4.0, torch.nan)]
    assert fusion(states, ROUTING > 0).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("mode", MODES)
def test_many_masks_at_once_equal_each_alone(mode):
    torch.manual_seed(0)
    fusion = RWKVStateFusion(2, 4, 3, mode)
    for weight in fusion.parameters():
        nn.init.normal_(weight)
    states, masks = list(torch.randn(3, 5, 2, 4, 4)), torch.rand(6, 5, 3) < 0.5
    each = torch.stack([fusion(states, mask) for mask in masks])
    torch.testing.assert_close(fusion(states, masks), each)
    torch.testing.assert_close(fusion(states), fusion(states, torch.ones(5, 3).bool()))


def test_the_linear_fusion_is_factored():
    assert sum(w.numel() for w in RWKVStateFusion(8, 64, 3, "concat_project").parameters()) < 2e5


def test_wrong_shapes_and_modes_are_named():
    with pytest.raises(AssertionError, match="mode must be one of"):
        RWKVStateFusion(1, 2, 2, "mean")
    with pytest.raises(AssertionError, match="expected 2 states"):
        RWKVStateFusion(1, 2, 2)([torch.zeros(1, 1, 2, 2)])
    with pytest.raises(AssertionError, match=r"\(B, 1, 2, 2\), not \(1, 2, 2, 2\)"):
        AlignmentProjection(1, 2, 2, 2)(torch.zeros(1, 2, 2, 2))


@pytest.mark.parametrize("mode", MODES)
def test_specialists_see_and_change_only_the_rows_that_wake_them(mode):
    experts = [Expert() for _ in range(3)]
    swarm = swarm_of(experts, mode)
    alone, routed = swarm(IDS), swarm(IDS, routing_hidden=ROUTING)
    assert (alone["specialist_outputs"], alone["activation_mask"]) == ([], None)
    assert routed["activation_mask"].equal(ROUTING > 0)
    assert [expert.seen for expert in experts] == [[[3, 5]], [[5]], []]
    assert (routed["output"] != alone["output"]).tolist() == [False, True, True]
    for row in range(3):
        single = swarm(IDS[[row]], routing_hidden=ROUTING[[row]])["output"]
        torch.testing.assert_close(single[0], routed["output"][row])


def test_specialists_run_at_the_same_time():
    barrier = threading.Barrier(3)
    swarm = swarm_of([Expert(barrier) for _ in range(3)])
    assert len(swarm(IDS, routing_hidden=torch.ones(3, 3))["specialist_outputs"]) == 3


def test_a_specialist_stays_frozen_while_its_alignment_learns():
    swarm = swarm_of([Expert() for _ in range(3)]).train()
    first, second = (swarm(IDS, routing_hidden=ROUTING)["output"] for _ in range(2))
    assert first.equal(second)  # no dropout
    first.sum().backward()
    specialist = swarm.specialists[0]
    assert specialist.model.embedding.weight.grad is None
    assert specialist.alignment.values.grad.any()
    with torch.no_grad():
        assert not swarm(IDS, routing_hidden=ROUTING)["specialist_outputs"][0]["state"].grad_fn


def test_models_without_a_state_run_with_a_warning():
    specialists = [FrozenSpecialist(nn.Embedding(10, 2)) for _ in range(3)]
    swarm = SwarmOrchestrator(nn.Embedding(10, 2), specialists, RWKVStateFusion(1, 2, 3), 3, 0.0)
    with pytest.warns(UserWarning, match="no `state`"):
        assert swarm(IDS, routing_hidden=ROUTING)["output"].shape == (3, 2, 2)


def test_the_reward_has_its_published_weights():
    assert swarm_of([Expert()]).compute_parl_reward(0.5, 1, 2) == pytest.approx(1.0)
