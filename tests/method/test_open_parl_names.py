import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

import parl.main as main
from parl import CriticalStepsMetric, PARLReward


def test_lambda_is_linear_and_holds_still_outside_training():
    reward = PARLReward(lambda_init=0.4, lambda_final=0.2, total_training_steps=100)
    for step, expected in [(-50, 0.4), (0, 0.4), (25, 0.35), (100, 0.2), (900, 0.2)]:
        assert_close(reward.anneal_lambda(step), tensor(expected))


def test_the_full_reward_and_its_gradients_by_hand():
    agents = tensor([10.0, 500.0, 20.0], requires_grad=True)
    features = tensor([[0.2, 0.4], [3.0, 1.0], [0.9, 0.9]], requires_grad=True)
    reward = PARLReward(lambda_init=0.4, total_training_steps=10)
    parts = reward.compute_full_reward(agents, features, tensor([True, True, False]), 5, 50)
    expected = {
        "total_reward": [0.28, 1.0, 0.08],
        "r_parallel": [0.2, 1.0, 0.4],
        "task_quality": [0.3, 1.0, 0.0],
        "lambda_aux": 0.2,
        "instantiation_component": [0.04, 0.2, 0.08],
        "task_component": [0.24, 0.8, 0.0],
    }
    assert_close(parts, {name: tensor(value) for name, value in expected.items()})
    parts["total_reward"].sum().backward()
    assert_close(agents.grad, tensor([0.004, 0.0, 0.004]))
    assert_close(features.grad, tensor([[0.4, 0.4], [0.0, 0.0], [0.0, 0.0]]))


def test_partial_success_counts_once():
    parts = PARLReward().compute_full_reward(tensor([0]), tensor([[0.8]]), tensor([0.5]), 10_000)
    assert_close(parts["total_reward"], tensor([0.4]))


def test_a_column_of_successes_does_not_broadcast():
    reward, column = PARLReward(), tensor([[1.0], [0.0]])
    assert_close(reward(tensor([0.5, 1.0]), column, tensor([1.0, 1.0]), 0), tensor([0.95, 0.1]))
    parts = reward.compute_full_reward(tensor([50, 100]), torch.ones(2, 3), column, 0)
    assert_close(parts["total_reward"], tensor([0.95, 0.1]))


def test_critical_steps_by_hand():
    metric = CriticalStepsMetric(orchestration_overhead=0.5)
    sub_steps = tensor([[[3, 5], [0, 0]], [[1, 1], [2, 7]]])
    assert_close(metric(tensor([[1, 1], [2, 1]]), sub_steps), tensor([7, 11]))
    assert_close(metric(tensor([1, 1]), sub_steps[0]), tensor(7))
    assert_close(metric(None, sub_steps), tensor([6.0, 9.0]))
    assert_close(metric(torch.ones(2, 3), torch.ones(2, 3, 0)), tensor([3.0, 3.0]))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: PARLReward(total_training_steps=0), "total_training_steps"),
        (lambda: PARLReward().anneal_lambda(math.nan), "training_step"),
        (lambda: PARLReward().compute_instantiation_reward(tensor([1]), 0), "max_subagents"),
        (lambda: PARLReward().compute_instantiation_reward(tensor([math.nan])), "num_subagents"),
        (lambda: PARLReward().compute_task_quality(tensor([[math.nan]]), tensor([1])), "features"),
        (lambda: PARLReward()(torch.ones(2), torch.ones(3), torch.ones(2), 0), r"success \(3,\)"),
        (lambda: CriticalStepsMetric()(torch.ones(2, 2), torch.ones(2, 2)), "one more axis"),
        (lambda: CriticalStepsMetric()(tensor([math.nan]), torch.ones(1, 1)), "main_steps"),
    ],
)
def test_bad_input_is_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake()


def test_the_example_shows_the_stages_and_the_steps(capsys):
    main.main()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["0", "0.100", "0.025", "0.720", "0.745"] in lines
    assert ["10000", "0.000", "0.000", "0.800", "0.800"] in lines
    assert [line[-1] for line in lines[-2:]] == ["17", "5"]
    assert main.PARLReward is PARLReward
