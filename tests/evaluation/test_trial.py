import json
import time
from pathlib import Path

import pytest
from doubles import delegating_to, finished_agent, scored
from paid_api import wide_tasks
from servers import completion, serving

from parl.episode import Call, Transcript, Turn
from parl.evaluation.advice import advise, longest_chain
from parl.swarm.latency import Latency


def one_at_a_time(route, body):
    """It never delegates. It looks up each part in its question, or follows a chain of six."""
    words = body["messages"][1]["content"].split()
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if words[0] == "follow" and len(results) < 6:
        return completion(None, ("price_of", {"part": results[-1] if results else words[1]}))
    if words[0] == "price" and len(results) < len(words) - 1:
        return completion(None, ("price_of", {"part": words[len(results) + 1]}))
    return completion(" ".join(result[2:] for result in results))


def tried(parl, tasks, *arguments, model=one_at_a_time, models=("m",)):
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    Path("shop.py").write_text("def price_of(part: str):\n    return 'x' + part\n")
    Path("job.toml").write_text(
        'tasks.train = "tasks.jsonl"\ntools.shared = "shop.py:price_of"\n'
        "tool.price_of.price = 0.01\n"
        "train = {group_size = 2, updates = 10, tasks = 4, validation_tasks = 5}"
    )
    with serving(model) as server:
        server.models = models
        code, out, err = parl(
            "eval", "job.toml", "--endpoint", server.url, "--limit", "3", *arguments
        )
    return (json.loads(out)["trial"] if "--json" in arguments else out + err), code


def test_independent_calls_promise_a_gain_and_a_bill(parl):
    trial, _ = tried(parl, wide_tasks(12, 6), "--json")
    single = trial["single_agent"]
    assert (trial["tasks"], single["score"], single["critical_steps"]) == (3, 1, 7)
    assert (single["tied_groups"], single["input_tokens"], single["output_tokens"]) == (1, 700, 49)
    assert (trial["swarm"]["delegation_rate"], trial["swarm_can_gain"]) == (0, True)
    assert trial["suggested_critical_steps"] == 4 + 1
    episodes = 10 * 4 * 2 + 2 * 5
    assert trial["training"]["tool_calls"] == {"price_of": 6 * episodes}
    assert trial["training"]["cost"] == pytest.approx(0.06 * episodes)
    assert "never delegated" in tried(parl, wide_tasks(12, 6))[0]


def test_chains_and_single_calls_have_nothing_to_gain(parl):
    chains = [
        {
            "question": f"follow A{n}",
            "answer": " ".join(("x" * k + f"A{n}")[2:] for k in range(1, 7)),
        }
        for n in range(12)
    ]
    for tasks in (chains, wide_tasks(12, 1)):
        assert "These tasks have nothing to gain from a swarm" in tried(parl, tasks)[0]


def test_tasks_that_are_never_solved_get_no_advice(parl):
    trial, _ = tried(parl, wide_tasks(12, 2), "--json", model=lambda *_: completion("No idea."))
    assert (trial["swarm_can_gain"], trial["suggested_critical_steps"]) == (None, None)


def test_latency_leaves_out_our_own_queue(parl):
    def slow(route, body):
        time.sleep(0.1)
        return completion("1") | {"usage": {"prompt_tokens": 500}}

    queued = "--set", "endpoints.concurrency=1", "--set", "train.group_size=4"
    started = time.monotonic()
    swarm = tried(parl, wide_tasks(12, 1), "--json", *queued, model=slow)[0]["swarm"]
    # In the queue, the median episode would take a quarter of the whole time.
    assert 0.1 <= swarm["latency_median"] <= swarm["latency_p95"]
    assert swarm["latency_median"] < (time.monotonic() - started) / 8


def test_an_endpoint_with_several_models_needs_a_name(parl):
    out, code = tried(parl, wide_tasks(12, 1), models=("a", "b"))
    assert (code, "--model: a, b" in out) == (1, True)
    assert tried(parl, wide_tasks(12, 1), "--model", "b", models=("a", "b"))[1] == 0


def test_a_swarm_that_alone_succeeds_gets_a_budget_in_which_it_can():
    won, lost = scored(delegating_to(finished_agent("a", "x"))), scored(finished_agent("a"), 0.0)
    advice = advise([[won]] * 3 + [[lost]] * 17, [[lost]] * 20, Latency())
    assert (advice["swarm_can_gain"], advice["suggested_critical_steps"]) == (True, 4 + 1)


def test_zero_is_the_best_of_scores_below_it():
    won = scored(delegating_to(finished_agent("a", "x")), 0.0)
    lost = scored(finished_agent("a"), -9.0)
    assert advise([[won]] * 3, [[lost]] * 3, Latency())["swarm_can_gain"] is True


def test_the_longest_chain_worked_by_hand():
    steps = [("country of Lyon", "France"), ("country of Graz", "the country is Austria")]
    steps += [("capital of France", "Paris"), ("size of Paris", "big"), ("size of Graz", "small")]
    turns = [Turn("", [Call("search", {"q": query}, result)]) for query, result in steps]
    assert longest_chain(Transcript("a", "", "About Lyon and Graz?", turns)) == 3
