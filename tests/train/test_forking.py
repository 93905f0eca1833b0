"""Forking a group at the decision to delegate."""

import asyncio
from random import Random

import pytest
from doubles import CREATE, assign, says, swarm
from training_doubles import algorithm, unweighted

from parl.config.recipes import load_settings
from parl.episode import Episode, Transcript, Turn
from parl.rollout.engine_pool import local_factory
from parl.swarm.call_format import write_call
from parl.swarm.engine import Sampling
from parl.train.forking import at_the_decision


def echoing(word):
    return write_call("echo", text=word)


def texts_of(loops):
    tops = [asyncio.run(loop.run("Go.")) for loop in loops]
    return [[turn.text for turn in top.turns] for top in tops], tops


def test_branches_share_the_turns_before_the_first_that_delegates():
    trunk = asyncio.run(swarm(says(echoing("a"), CREATE + assign("b"), "B")).run("Go."))
    other = swarm(says(echoing("x"), echoing("y"), "Y"))
    texts, tops = texts_of(at_the_decision(other, trunk, 2))
    assert texts == [[echoing("a"), echoing("y"), "Y"]] * 2
    assert [call.result for call in tops[0].calls] == ["a", "y"]
    assert tops[0].calls[0] is not trunk.calls[0]


class SeldomDelegating:
    async def next_turn(self, transcript, tools, sampling):
        first = CREATE + assign("b") if Random(sampling.seed).random() < 0.25 else echoing("a")
        return await says(first, "done").next_turn(transcript, tools, sampling)


@pytest.mark.parametrize("first", [echoing("a"), CREATE + assign("b")])
def test_half_of_a_group_decides_otherwise_than_its_trunk(first):
    trunk = asyncio.run(swarm(says(first, "done")).run("Go."))
    _, tops = texts_of(at_the_decision(swarm(SeldomDelegating()), trunk, 5))
    agrees = [bool(top.subagents) == bool(trunk.subagents) for top in tops]
    assert agrees == [False] * 3 + [True] * 2


class SeldomAlone:
    """When it does not delegate, it is more often garbled than sound."""

    async def next_turn(self, transcript, tools, sampling):
        ways = [CREATE + assign("b"), "<call>assi {</call>", echoing("a")]
        (first,) = Random(sampling.seed).choices(ways, [4, 3, 3])
        return await says(first, "done").next_turn(transcript, tools, sampling)


def test_a_garbled_turn_does_not_stand_for_working_alone():
    trunk = asyncio.run(swarm(says(CREATE + assign("b"), "done")).run("Go."))
    (alone,) = at_the_decision(swarm(SeldomAlone()), trunk, 1)
    firsts = [asyncio.run(alone.run("Go.", seed)).turns[0].text for seed in range(20)]
    assert firsts.count(echoing("a")) >= 18  # 10 without the check


def test_the_deciding_turn_gets_the_difference_and_later_turns_compare_within_their_branch():
    def episode(decision, answer):
        turns = [
            Turn(text, [], None, [5], [6], trainable=True) for text in ("same", decision, answer)
        ]
        return Episode("t", "k", Transcript("o", "", "", turns))

    group = [episode(way, answer) for way in (assign("b"), echoing("b")) for answer in "xy"]
    advantages = [0.5, 0.25, -0.125, -0.625]  # the branches' means are ±0.375
    credits = algorithm("signal.fork=decision").credit(None, unweighted(*group), advantages)
    taught = [[credit.advantage + turn[0] for turn in credit.bonuses] for credit in credits]
    assert taught == [[0, 0.5, 0.125], [0, 0.25, -0.125], [0, -0.125, 0.25], [0, -0.625, -0.25]]


def test_a_turn_begins_as_its_opening_with_the_same_seed_did(starter):
    engine = local_factory(starter, load_settings("geo"))()
    top = Transcript("orchestrator", "", "Anything")

    async def draw():
        turns = (engine.next_turn(top, (), Sampling(n, 3.0, s)) for n in (4, 12) for s in range(8))
        return [tuple(turn.sampled_ids[:4]) for turn in await asyncio.gather(*turns)]

    openings = asyncio.run(draw())
    assert openings[:8] == openings[8:]
    assert len(set(openings)) > 1
