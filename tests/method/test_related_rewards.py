"""The terms of related systems, and their advantages, each on a case worked by hand."""

from dataclasses import replace

import pytest
from doubles import CREATE, assign, delegating_to, finished_agent, rewards, run, says, scored

from parl.errors import ParlError
from parl.method.advantages import advantages
from parl.method.references import CostHistory
from parl.method.related import r_acceleration, r_format, r_structure
from parl.method.reward import Reward, Rewarder, RewardSettings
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


def test_structure_counts_unreadable_calls_and_a_missing_answer_but_not_failed_tools():
    broken = run(says(CALL + "<call>echo {" + write_call("unknown"), "done"))
    assert (r_structure(broken), r_format(broken)) == (3 / 4, 0)
    assert r_structure(run(says(CALL, CALL), critical_steps=2)) == 2 / 3
    assert r_format(alone(1)) == 1


@pytest.mark.parametrize(
    ("first_turn", "score", "expected"),
    [(CALL, 1, 1), ("<call>?", 1, 0.9), (CALL, 0, 0.1), ("<call>?", 0, 0)],
)
def test_parallel_searchs_outcome_and_format(first_turn, score, expected):
    episode = scored(run(says(first_turn, "done")), score)
    weights = {"score_weight": 0, "success_weight": 0.9, "format_weight": 0.1}
    assert rewards([episode], **ONLY, **weights) == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("transcript", "labels", "expected"),
    [
        (lambda: split("a", "b"), {"splittable": True}, 0.45 + 0.35),
        (lambda: run(says(CALL + CALL, "done")), {"splittable": True}, 0.45 + 0.35),
        (lambda: alone(3), {"splittable": True}, -0.35),
        (lambda: alone(1), {"splittable": False, "best_critical_steps": 2}, 0.15 + 0.35),
        (lambda: alone(2), {"splittable": False, "best_critical_steps": 2}, 0.15),
        (lambda: alone(3), {"splittable": False}, 0.15 + 0.35),
        (lambda: alone(3), {"splittable": True, "splits_late": True}, 0.15 + 0.35),
        (lambda: split("a", "b"), {"splittable": False}, 0),
    ],
)
def test_parallel_searchs_decomposition_and_search_count(transcript, labels, expected):
    episode = scored(transcript(), 0, **labels)
    weights = {"decomposition_weight": 1, "search_count_weight": 1}
    assert rewards([episode], **ONLY, **weights) == [pytest.approx(expected)]


def test_decomposition_needs_its_label():
    with pytest.raises(ParlError, match="needs a column `splittable`"):
        rewards([scored(alone(1))], decomposition_weight=1)


def test_threadweavers_acceleration_is_capped_and_for_correct_episodes():
    def with_tokens(own, *branches):
        episode = delegating_to(*(finished_agent(str(count)) for count in branches))
        episode.turns[0].reported_tokens = own
        for agent, count in zip(episode.subagents, branches, strict=True):
            agent.turns[0].reported_tokens = count
        return episode

    assert r_acceleration(with_tokens(70, 20, 10), correct=True) == pytest.approx(0.1)
    assert r_acceleration(with_tokens(70, 20, 10), correct=False) == 0
    assert rewards([scored(with_tokens(0, 50, 50))], **ONLY, acceleration_weight=0.5) == [1.1]


@pytest.mark.parametrize(("update", "parallel"), [(1, 1), (8, 1), (9, 1.2), (10, 1.2), (11, 1)])
def test_parallel_r1_pays_for_parallel_work_in_two_updates_of_ten(update, parallel):
    group = [scored(split("a", "b")), scored(alone(2)), scored(split("a", "b"), 0)]
    settings = ONLY | {"score_weight": 0, "alternating_weight": 1}
    assert rewards(group, update=update, **settings) == [parallel, 1, -1]


def test_trace_ranks_against_a_reference_that_tightens():
    references = CostHistory(costs={"t": (6, 5)})
    calls = [3, 4, 5, 6, 7, 1, 8, 9]  # and one step more each
    group = [scored(alone(count)) for count in calls]
    terms = references.trace(group, [True] * 5 + [False] * 3)
    assert terms == pytest.approx([0.2, 0.125, 0.05, -0.02, -0.1, -0.1, 0, -0.1])
    assert references.costs == {"t": (4, 3)}
    assert references.trace(group[:2], [True, True]) == pytest.approx([0.2, -0.02])


def test_trace_waits_for_a_tasks_first_success():
    references, group = CostHistory(), [scored(alone(1)), scored(alone(4))]
    assert references.trace(group, [False, False]) == [0, 0]
    assert references.trace(group, [False, True]) == [-0.1, 0.2]


def test_toggle_withholds_long_episodes_rewards_in_even_phases_of_tasks_it_can_do():
    toggle = {"period": 2, "threshold": 0.5, "percentile": 50, "length": "critical_steps"}
    rewarder = Rewarder(RewardSettings(**ONLY, toggle=toggle))

    def totals(update, *cases):
        group = [scored(alone(steps - 1), score) for steps, score in cases]
        return [reward.total for reward in rewarder(group, 0, update)]

    assert totals(1, (2, 1), (4, 1), (9, 1), (1, 0)) == [1, 1, 0, 0]  # the limit is now 4
    assert totals(2, (5, 1), (6, 1)) == [0, 0]
    assert totals(2, (5, 1), (6, 0), (6, 0)) == [1, 0, 0]
    assert totals(3, (5, 1), (6, 1)) == [1, 1]
    assert totals(5, (4, 1), (6, 1)) == [1, 0]


def plain(*values):
    return [Reward({"score": value}, {"score": 1}) for value in values]


def test_dler_whitens_over_the_untied_groups():
    # Centred: ±1 and ±7, whose deviation is 5.
    first, tied, last = advantages([plain(0, 2), plain(3, 3), plain(14, 0)], "dler")
    assert [*first, *last] == pytest.approx([-0.2, 0.2, 1.4, -1.4], abs=1e-4)
    assert tied == [0, 0]


def test_per_term_advantages_apply_the_weights_after_the_z_scores():
    weights = {"score": 1, "parallel": 0.1, "tied": 5}
    group = [
        Reward({"score": 0, "parallel": 100, "tied": 1}, weights),
        Reward({"score": 1, "parallel": 0, "tied": 1}, weights),
    ]
    assert advantages([group], "per-term") == [pytest.approx([-0.9, 0.9], abs=1e-3)]


@pytest.mark.parametrize("method", ["centred", "dler", "per-term"])
def test_ties_and_near_ties_do_not_explode(method):
    assert advantages([plain(0.1, 0.1, 0.1), plain(1), []], method) == [[0, 0, 0], [0], []]
    (near,) = advantages([plain(0.5, 0.5 + 1e-7)], method)
    assert 0 < near[1] < 1e-3


def own(function):
    settings = RewardSettings(**ONLY, own_terms="mine")
    return Rewarder(settings, load_reward_terms(settings, {"mine": function}))


def test_a_users_term_is_added_and_counts_towards_the_best_checkpoint():
    def thrift(episode):
        return -0.01 * len(episode.calls)

    episode = scored(alone(3))
    (reward,) = own(thrift)([episode], progress=0, update=1)
    assert (reward.terms["thrift"], reward.total) == (-0.03, 0.97)
    assert own(thrift).lasting(episode) == 0.97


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
        (steps, "already a term named 'steps'"),
    ],
)
def test_a_faulty_term_is_named(function, message):
    with pytest.raises(ParlError, match=message):
        own(function)([scored(alone(1))], progress=0, update=1)
