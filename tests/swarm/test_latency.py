"""Modelled seconds as a measure, a budget and a reward, and the verdict that rests on them."""

import asyncio
import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from doubles import CREATE, assign, rewards, scored, swarm
from servers import completion, serving

from parl.episode import StopReason, Transcript, Turn
from parl.evaluation import verdict
from parl.method.reward import Rewarder, RewardSettings
from parl.swarm.call_format import read_calls, write_call
from parl.swarm.latency import Latency

CALL = write_call("echo", text="a")


class Counted:
    """Plays turns of (text, whole input, tokens written), as an endpoint would count them."""

    def __init__(self, **by_prompt):
        self.by_prompt = by_prompt

    async def next_turn(self, transcript, tools, sampling):
        text, read, written = self.by_prompt[transcript.prompt][len(transcript.turns)]
        cut_off = StopReason.TURN_TOO_LONG if written > sampling.max_tokens else None
        written = min(written, sampling.max_tokens)
        return Turn(text, read_calls(text), cut_off, input_tokens=read, reported_tokens=written)


ENGINE = Counted(
    go=[(CREATE + assign("quick", "slow") + CALL, 1000, 100), ("done", 1600, 50)],
    quick=[("reply", 500, 25)],
    slow=[(CALL + CALL, 500, 50), ("reply", 3050, 100)],
)


def play(latency=None, **budget):
    return asyncio.run(
        replace(swarm(ENGINE, ENGINE, **budget), latency=latency or Latency()).run("go")
    )


def test_worked_by_hand():
    top = play()
    slow = (0.2 + 0.1 + 1 + 1) + (0.2 + 0.5 + 2)
    assert [agent.modelled_seconds for agent in top.subagents] == pytest.approx([0.8, slow])
    assert top.modelled_seconds == pytest.approx((0.2 + 0.2 + 2 + slow) + (0.2 + 0.1 + 1))
    rates = Latency(turn_seconds=0, input_rate=500, output_rate=25, tool_seconds=20)
    assert play(rates).modelled_seconds == pytest.approx((2 + 4) + (1 + 2 + 20 + 5 + 4) + (1 + 2))


def test_a_rewritten_context_is_read_again_from_its_first_change():
    rates, first = Latency(turn_seconds=0, input_rate=1), Turn("", context_ids=[1, 2, 3, 4])
    before = Transcript("a", "", "", [replace(first, sampled_ids=[5], kept_turns=1)])
    assert rates.of_turn(before, Turn("", context_ids=[1, 2, 9, 4, 5, 6])) == 4
    assert rates.of_turn(Transcript("a", "", "", [first]), Turn("", context_ids=[1, 2, 9])) == 3
    counted = [Turn("", input_tokens=10), Turn("", input_tokens=90, kept_turns=1)]
    assert rates.of_turn(Transcript("a", "", "", counted), Turn("", input_tokens=25)) == 15


def test_the_budget_holds_for_the_whole_tree():
    top = play(modelled_seconds=4.0)
    assert top.stop_reason is StopReason.LATENCY_BUDGET
    assert [agent.stop_reason for agent in top.subagents] == ["answered", "latency_budget"]
    assert play(modelled_seconds=9.0).stop_reason is StopReason.ANSWERED
    cut = play(modelled_seconds=7.9)
    assert (cut.stop_reason, cut.turns[-1].tokens < 50) == ("latency_budget", True)


def test_a_sub_agent_can_be_held_to_fewer_tokens_than_its_share():
    assert [a.stop_reason for a in play(subagent_tokens=60).subagents] == [
        "answered",
        "token_budget",
    ]


def test_the_reward_pays_for_time_saved_on_what_was_right():
    def took(seconds, score):
        return scored(Transcript("o", "", "", [Turn("", modelled_seconds=seconds)]), score)

    others = dict.fromkeys(("steps_weight", "parallel_weight", "finish_weight"), 0)
    settings = others | {"seconds_weight": 2, "seconds_scale": 99}
    group = [took(9, 1.0), took(9, 0.5), took(0, 0.0), took(500, 1.0)]
    assert rewards(group, **settings) == pytest.approx([2, 1, 0, 1])
    assert math.isclose(Rewarder(RewardSettings(**settings)).validation_reward(group[0]), 2)


def figures(score, modelled, clock, subagents=0):
    row = {"score": score, "modelled_seconds": modelled, "seconds": clock, "subagents": subagents}
    return {"wide": row | {"ci95": {"score": (score - 0.1, score + 0.1)}}}


@pytest.mark.parametrize(
    ("own", "opening"),
    [
        (
            figures(0.89, 4, 6, 9),
            "The swarm is worth it on wide tasks: it scores 0.89 against 0.90",
        ),
        (figures(0.9, 4, 19, 9), "The swarm is worth it on wide tasks, but only with a server"),
        (figures(0.9, 19, 19, 9), "The swarm is not worth it"),
        (figures(1.02, 19, 19, 9), "The swarm is not worth it"),
        (figures(0.8, 4, 6, 9), "The swarm is not worth it"),
        (figures(0.9, 4, 6, 0), "The swarm is not worth it"),
    ],
)
def test_the_verdict_is_against_the_strongest_rival(own, opening):
    rivals = {"serial": figures(0.91, 40, 40), "single": figures(0.9, 12, 12)}
    kinds = verdict.compare({"trained": own, "single_search": figures(0.1, 1, 1)} | rivals)
    assert kinds["wide"]["rival"] == "single"
    assert verdict.sentence(kinds).startswith(opening)


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        (figures(0.52, 9, 9), "it never delegated, so any lead is not a swarm's. On wide tasks"),
        (figures(0.35, 9, 9, 2), "its lead is too uncertain to count. On wide tasks"),
        (figures(0.2, 9, 9, 2), "even on wide tasks it scores 0.20 against 0.29"),
    ],
)
def test_a_verdict_against_the_swarm_gives_its_reason(own, reason):
    kinds = verdict.compare({"start": own, "single": figures(0.29, 9, 9)})
    assert verdict.sentence(kinds).startswith(f"The swarm is not worth it: {reason}")


@pytest.mark.parametrize(
    ("own", "rival", "is_worth_it"), [(-3, -9, True), (0, -9, True), (-9, -3, False), (0, 0, False)]
)
def test_the_verdict_takes_scores_below_zero(own, rival, is_worth_it):
    kinds = verdict.compare({"trained": figures(own, 4, 4, 9), "single": figures(rival, 9, 9)})
    assert kinds["wide"]["worth_it"] is is_worth_it
    assert f"it scores {own:.2f} against {rival:.2f}" in verdict.sentence(kinds)


def test_fewer_steps_do_not_make_a_slower_swarm_quicker():
    kinds = verdict.compare({"trained": figures(1, 19, 19, 9), "single": figures(1, 12, 12)})
    assert "1.6× slower in modelled seconds and 1.6× slower by the clock" in verdict.sentence(kinds)


def test_eval_gives_time_tokens_and_cost_for_the_policies_asked_for(parl):
    Path("tasks.jsonl").write_text('{"question": "q", "answer": "a"}')
    reply = completion("a") | {"usage": {"prompt_tokens": 500, "completion_tokens": 7}}
    with serving(lambda route, body: reply) as server:
        Path("job.toml").write_text(
            f'tasks.test = "tasks.jsonl"\nmodel = {{name = "m", endpoint = "{server.url}", '
            "input_price = 1000.0}\neval.one_at_a_time = true"
        )
        everyone = json.loads(parl("eval", "job.toml", "--json")[1])["policies"]
        _, out, _ = parl("eval", "job.toml", "--policy", "start", "--policy", "single")
        code, _, err = parl("eval", "job.toml", "--policy", "solo")
    assert list(everyone) == ["start", "single", "serial"]
    for row in (kinds["all"] for kinds in everyone.values()):
        assert row["modelled_seconds"] == pytest.approx(0.2 + 500 / 5000 + 7 / 50)
        assert (row["input_tokens"], row["cost"], row["seconds"] > 0) == (500, 0.5, True)
    assert "serial" not in out
    assert out.split("\n\n")[-1].startswith("The swarm is not worth it")
    assert (code, "there is no policy 'solo'" in err) == (1, True)
