"""Our own terms of the reward, and a user's."""

from dataclasses import replace

import pytest
from doubles import CREATE, assign, rewards, run, says, scored

from parl.errors import ParlError
from parl.method.reward import Rewarder, RewardSettings
from parl.method.terms import r_needless
from parl.rollout.reward_terms import load_reward_terms
from parl.swarm.call_format import write_call

ONLY = dict.fromkeys(("parallel_weight", "finish_weight", "steps_weight", "needless_weight"), 0)
CALL = write_call("echo", text="a")


def alone(calls):
    return run(says(*[CALL] * calls, "done"), critical_steps=20)


def split(*prompts):
    return run(says(CREATE + assign(*prompts), "done"))


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        (["a b"], -0.5),  # 4 steps for 2 calls
        (["a b", "c d"], -0.5),  # 4 steps for 4 calls
        (["a b", "c d", "e"], 0),
        (["a b", "c d", "a b", "b a", "c"], -0.5),  # repeated work saves nothing
        (["a", "b", "c"], -0.5),
        (["a", "b", "c", "d"], 0),
    ],
)
def test_delegating_is_needless_unless_it_saves_a_step(prompts, expected):
    assert r_needless(split(*prompts), score=0.5) == expected


def test_working_alone_is_never_needless_and_an_own_call_in_the_turn_counts():
    assert r_needless(alone(3), score=1) == 0
    assert r_needless(run(says(CREATE + assign("a b", "c d") + CALL, "done")), score=1) == 0


def test_work_with_a_tool_that_only_subagents_have_is_never_needless():
    assert r_needless(split("a"), score=1, out_of_reach={"search"}) == -1
    assert r_needless(split("a"), score=1, out_of_reach={"echo"}) == 0


def test_the_staged_form_never_punishes_the_score():
    with pytest.raises(ValueError, match="keep it ≤ 1"):
        RewardSettings(form="staged", parallel_weight=2)


def test_the_default_reward_reads_no_label_of_the_task():
    episode = scored(split("a b", "c d"))
    labelled = replace(episode, kind="wide", best_critical_steps=2, width=9, splittable=True)
    assert rewards([episode]) == rewards([labelled])


def own(function):
    settings = RewardSettings(**ONLY, own_terms="mine")
    return Rewarder(settings, load_reward_terms(settings, {"mine": function}))


def test_a_users_term_is_added_and_counts_towards_the_best_checkpoint():
    def thrift(episode):
        return -0.01 * len(episode.calls)

    episode = scored(alone(3))
    (reward,) = own(thrift)([episode], progress=0, update=1)
    assert (reward.terms["thrift"], reward.total) == (-0.03, 0.97)
    assert own(thrift).validation_reward(episode) == 0.97


def test_a_term_of_a_whole_group_has_state_and_stays_out_of_validation():
    def novelty(group, update, state):
        seen = state.setdefault("novelty", [])
        values = [update * (len(episode.calls) not in seen) for episode in group]
        seen += [len(episode.calls) for episode in group]
        return values

    rewarder, (one, two, three) = own(novelty), [scored(alone(calls)) for calls in (1, 2, 3)]
    assert [reward.total for reward in rewarder([one, two], 0, 1)] == [2, 2]
    assert [reward.total for reward in rewarder([two, three], 0, 5)] == [1, 6]
    assert rewarder.validation_reward(one) == 1
    assert rewarder.state == {"novelty": [1, 2, 2, 3]}


def cost(episode):
    return 0


def steps(episode):
    return 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda episode: float("nan"), "gave nan on task t; it must be a finite number"),
        (lambda episode: None, "gave None"),
        (lambda episode: 10**400, "must be a finite number"),
        (lambda episode: 1 / 0, "failed on task t: ZeroDivisionError"),
        (lambda: 0, r"must take \(episode\)"),
        (lambda group, update, state: [1, 2], "gave 2 values for 1 episodes"),
        (lambda group, update, state: 1, "failed on task t: TypeError"),
        (lambda group: [0], r"must take \(group, update, state\)"),
        (cost, "already a term named 'cost'"),
        (steps, "already a term named 'steps'"),
    ],
)
def test_a_faulty_term_is_named(function, message):
    with pytest.raises(ParlError, match=message):
        own(function)([scored(alone(1))], progress=0, update=1)
