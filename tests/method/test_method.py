import math

import pytest
import torch
from doubles import CREATE, assign, delegating_to, finished_agent, rewards, run, says, scored
from hypothesis import given
from hypothesis import strategies as st

from parl.config.recipes import load_settings
from parl.episode import StopReason
from parl.method.advantages import centred
from parl.method.loss import LossSettings, token_losses
from parl.method.reward import RewardSettings
from parl.method.terms import r_finish, r_parallel, r_steps
from parl.swarm.call_format import write_call

FORMS = ["report", "staged", "three-phase"]


def test_r_parallel_is_capped_and_ignores_empty_and_repeated_assignments():
    episode = delegating_to(*(finished_agent(p) for p in ["a", "b", " A ", "", "c"]))
    assert r_parallel(episode, cap=12) == 3 / 12
    assert r_parallel(episode, cap=2) == 1


@pytest.mark.parametrize(
    "other",
    [
        finished_agent(" ", "y"),
        finished_agent("a", "y"),
        finished_agent("b"),
        finished_agent("a, reworded", "x"),
        finished_agent("b", "y", answer=" "),
        finished_agent("b", "y", stop_reason=StopReason.STEP_BUDGET),
    ],
    ids=["empty", "repeated", "trivial", "same work", "silent", "stopped"],
)
def test_r_finish_counts_only_real_work(other):
    assert r_finish(delegating_to(finished_agent("a", "x"), other)) == 0.5


def test_r_finish_at_its_ends():
    assert r_finish(delegating_to()) == 0
    assert r_finish(delegating_to(finished_agent("a", "x"), finished_agent("b", "x", "y"))) == 1


def test_the_step_bonus_is_scaled_by_the_score():
    four_steps = delegating_to(finished_agent("a", "x"))
    assert r_steps(four_steps, score=0.5, budget=10) == pytest.approx(0.3)
    assert r_steps(four_steps, score=0.0, budget=10) == 0


@pytest.mark.parametrize(
    ("form", "progress", "score", "expected"),
    [
        ("report", 0.0, 0.8, 0.2 * 0.25 + 0.4 * 0.5 + 0.8),
        ("report", 0.75, 0.8, 0.05 * 0.25 + 0.1 * 0.5 + 0.8),
        ("report", 1.0, 0.8, 0.8),
        ("staged", 0.5, 0.8, 0.1 * 0.25 + 0.9 * 0.8),
        ("staged", 0.5, 0.4, 0.1 * 0.25),
        ("three-phase", 0.29, 0.8, 0.3 * 0.25 + 0.1 * 0.5 + 0.8),
        ("three-phase", 0.3, 0.8, 0.1 * 0.25 + 0.3 * 0.5 + 0.8),
        ("three-phase", 0.7, 0.8, 0.05 * 0.25 + 0.05 * 0.5 + 0.8),
    ],
)
def test_the_published_forms_by_hand(form, progress, score, expected):
    episode = delegating_to(finished_agent("a", "x"), finished_agent("b"))
    settings = {"form": form, "parallel_weight": 0.2, "finish_weight": 0.4, "parallel_cap": 8}
    settings |= {"steps_weight": 0.5, "needless_weight": 0.25}
    bonus = 0.5 * score * (1 - 4 / 16)
    (reward,) = rewards([scored(episode, score, step_budget=16)], progress, **settings)
    assert reward == pytest.approx(expected + bonus - 0.25 * score)


def test_annealing_can_end_early():
    settings = RewardSettings(anneal_over=0.5)
    assert [settings.weights(p)["parallel"] for p in (0, 0.25, 0.5, 0.9)] == [0.1, 0.05, 0, 0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("progress", [0, 0.2, 0.5, 0.8, 1])
def test_honest_work_ranks_first_at_every_lambda(form, progress):
    recipe = load_settings("geo", [f"reward.form={form}"])

    def reward(score, *turns, subagent=None):
        episode = scored(run(says(*turns), subagent), score, recipe.budget.critical_steps)
        return rewards([episode], progress, **dict(recipe.reward))[0]

    work = [f"a{n} b{n}" for n in range(6)]
    noise = [f"noise{n}" for n in range(16)]
    honest = reward(1, CREATE + assign(*work), "right")
    honest_alone = reward(1, write_call("echo", text="a"), "right")
    idle = reward(0, "no idea")
    empty_spam = reward(0, CREATE + assign(*[""] * 16), "no idea")
    trivial_spam = reward(0, CREATE + assign(*noise), "no idea", subagent=says("ok"))
    busy_spam = reward(0, CREATE + assign(*noise), "no idea")
    padded = reward(1, CREATE + assign(*work, *[""] * 10), "right")
    assert min(honest, honest_alone) > max(idle, empty_spam, trivial_spam, busy_spam)
    assert empty_spam == idle
    assert honest >= padded


def test_advantages_by_hand():
    assert centred([1, 0, 0, 0]) == [0.75, -0.25, -0.25, -0.25]


@given(st.floats(-10, 10), st.integers(2, 16))
def test_ties_give_exactly_zero(reward, count):
    assert centred([reward] * count) == [0] * count


def test_near_ties_stay_tiny():
    assert centred([0.5, 0.5 + 1e-7]) == pytest.approx([-5e-8, 5e-8], abs=1e-12)


@pytest.mark.parametrize(
    ("clipping", "ratio", "advantage", "loss", "gradient"),
    [
        ("token", 1.1, 2, -2.2, -2.2),
        ("token", 2.0, 1, -1.25, 0),
        ("token", 2.0, -1, 1.25, 0),
        ("token", 0.5, 1, -0.8, 0),
        ("token", 0.5, -1, 0.8, 0),
        ("ppo", 1.1, 2, -2.2, -2.2),
        ("ppo", 2.0, 1, -1.25, 0),
        ("ppo", 2.0, -1, 2.0, 2.0),
        ("ppo", 0.5, 1, -0.5, -0.5),
        ("ppo", 0.5, -1, 0.8, 0),
    ],
)
def test_the_loss_and_its_gradient_by_hand(clipping, ratio, advantage, loss, gradient):
    log_ratio = math.log(ratio)
    logprob = torch.tensor([log_ratio - 3], requires_grad=True)
    settings = LossSettings(clipping=clipping, drift_penalty=0.1)
    losses, clipped = token_losses(
        logprob, torch.tensor([-3.0]), torch.tensor([advantage]), settings
    )
    losses.sum().backward()
    assert losses.item() == pytest.approx(loss + 0.1 * log_ratio**2, abs=1e-6)
    assert logprob.grad.item() == pytest.approx(gradient + 0.2 * log_ratio, abs=1e-6)
    assert clipped.item() == (gradient == 0)


@pytest.mark.parametrize("clipping", ["token", "ppo"])
def test_a_huge_ratio_gives_no_nan(clipping):
    logprobs = torch.zeros(2, requires_grad=True)
    sampled, advantages = torch.full((2,), -200.0), torch.tensor([1.0, -1.0])
    token_losses(logprobs, sampled, advantages, LossSettings(clipping=clipping))[0].sum().backward()
    assert logprobs.grad.isfinite().all()
