"""The terms of related systems, and their advantages, each on a case worked by hand."""

import json

import pytest
from doubles import CREATE, assign, delegating_to, finished_agent, rewards, run, says, scored
from training_doubles import algorithm, plain_rewards

from parl.errors import ParlError
from parl.method.reward import Reward
from parl.method.terms import r_seconds
from parl.papers import RewardSettings
from parl.papers.para_grpo import r_structure
from parl.papers.parallel_search import r_format
from parl.rollout.groups import Group
from parl.swarm.call_format import write_call

ONLY = dict.fromkeys(("parallel_weight", "finish_weight", "steps_weight", "needless_weight"), 0)
CALL = write_call("echo", text="a")


def alone(calls):
    return run(says(*[CALL] * calls, "done"), critical_steps=20)


def split(*prompts):
    return run(says(CREATE + assign(*prompts), "done"))


def test_structure_counts_unreadable_calls_and_a_missing_answer_but_not_failed_tools():
    broken = scored(run(says(CALL + "<call>echo {" + write_call("unknown"), "done")))
    assert (r_structure(broken), r_format(broken)) == (3 / 4, 0)
    assert r_structure(scored(run(says(CALL, CALL), critical_steps=2))) == 2 / 3
    assert r_format(scored(alone(1))) == 1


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

    r_acceleration = RewardSettings().r_acceleration
    assert r_acceleration(scored(with_tokens(70, 20, 10))) == pytest.approx(0.1)
    assert r_acceleration(scored(with_tokens(70, 20, 10), 0)) == 0
    assert rewards([scored(with_tokens(0, 50, 50))], **ONLY, acceleration_weight=0.5) == [1.1]


@pytest.mark.parametrize(("update", "parallel"), [(1, 1), (8, 1), (9, 1.2), (10, 1.2), (11, 1)])
def test_parallel_r1_pays_for_parallel_work_in_two_updates_of_ten(update, parallel):
    group = [scored(split("a", "b")), scored(alone(2)), scored(split("a", "b"), 0)]
    settings = ONLY | {"score_weight": 0, "alternating_weight": 1}
    assert rewards(group, update=update, **settings) == [parallel, 1, -1]


def trace(state, calls, scores):
    """Each episode takes one step more than it makes calls."""
    group = [scored(alone(count), score) for count, score in zip(calls, scores, strict=True)]
    return RewardSettings().r_trace(group, 1, state)


def test_trace_ranks_against_a_reference_that_tightens():
    state = json.loads('{"costs": {"t": [6, 5]}}')  # as a checkpoint has it
    terms = trace(state, [3, 4, 5, 6, 7, 1, 8, 9], [1] * 5 + [0] * 3)
    assert terms == pytest.approx([0.2, 0.125, 0.05, -0.02, -0.1, -0.1, 0, -0.1])
    assert state == {"costs": {"t": (4, 3)}}
    assert trace(state, [3, 4], [1, 1]) == pytest.approx([0.2, -0.02])


def test_trace_waits_for_a_tasks_first_success():
    state = {}
    assert trace(state, [1, 4], [0, 0]) == [0, 0]
    assert trace(state, [1, 4], [0, 1]) == [-0.1, 0.2]


def test_toggle_withholds_long_episodes_rewards_in_even_phases_of_tasks_it_can_do():
    toggle = "reward.toggle.period=2", "reward.toggle.length=critical_steps"
    chosen = algorithm(*toggle, *(f"reward.{name}=0" for name in ONLY))

    def totals(update, *cases):
        group = Group(None, [scored(alone(steps - 1), score) for steps, score in cases])
        return [reward.total for reward in chosen.rewards(group, 0, update)]

    assert totals(1, (2, 1), (4, 1), (9, 1), (1, 0)) == [1, 1, 0, 0]  # the limit is now 4
    assert totals(2, (5, 1), (6, 1)) == [0, 0]
    assert totals(2, (5, 1), (6, 0), (6, 0)) == [1, 0, 0]
    assert totals(3, (5, 1), (6, 1)) == [1, 1]
    assert totals(5, (4, 1), (6, 1)) == [1, 0]


def advantages(groups, method):
    chosen = algorithm(f"reward.advantage={method}")
    return chosen.across_groups(list(map(chosen.advantages, groups)))


def test_dler_whitens_over_the_untied_groups():
    # Centred: ±1 and ±7, whose deviation is 5.
    groups = [plain_rewards(0, 2), plain_rewards(3, 3), plain_rewards(14, 0)]
    first, tied, last = advantages(groups, "dler")
    assert [*first, *last] == pytest.approx([-0.2, 0.2, 1.4, -1.4], abs=1e-4)
    assert tied == [0, 0]


def test_per_term_advantages_apply_the_weights_after_the_z_scores():
    weights = {"score": 1, "parallel": 0.1, "tied": 5}
    group = [
        Reward(None, {"score": 0, "parallel": 100, "tied": 1}, weights),
        Reward(None, {"score": 1, "parallel": 0, "tied": 1}, weights),
    ]
    assert advantages([group], "per-term") == [pytest.approx([-0.9, 0.9], abs=1e-3)]


@pytest.mark.parametrize(
    ("method", "expected"), [("centred", 5e-8), ("dler", 1e-6), ("per-term", 1e-6)]
)
def test_ties_give_zero_and_rounding_errors_next_to_nothing(method, expected):
    assert advantages([plain_rewards(0.1, 0.1, 0.1), plain_rewards(1)], method) == [[0, 0, 0], [0]]
    (near,) = advantages([plain_rewards(0.5, 0.5 + 1e-7)], method)
    assert near == pytest.approx([-expected, expected], rel=1e-4)


@pytest.mark.parametrize("method", ["centred", "dler", "per-term"])
def test_a_fiftieth_of_a_second_teaches_far_less_than_a_right_answer(method):
    def timed(seconds, score=1):
        top = delegating_to()
        top.turns[0].modelled_seconds = seconds
        terms = {"score": score, "seconds": r_seconds(top, score, 120)}
        return Reward(None, terms, {"score": 1, "seconds": 1})

    groups = [[timed(2.2), timed(2.22)], [timed(2.2), timed(2.2, score=0)]]
    (quicker, _), (right, _) = advantages(groups, method)
    assert 0 < quicker < right / 20
    ((alone, _),) = advantages(groups[:1], method)
    assert 0 < alone < 0.02  # half of log(3.22 / 3.2) / log(121), over 0.05, is 0.013
