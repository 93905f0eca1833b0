import asyncio
import json
import sys
import time
from functools import partial

import pytest
from doubles import says, swarm
from own_work import metrics_of, tiny_experiment, untied
from paid_api import busiest, experiment, model, price_of, shop, wide_tasks
from servers import completion, serving

import parl
from parl.config.recipes import load_settings
from parl.spending.accounts import Accounts
from parl.spending.cache import Cache
from parl.spending.ledger import Ledger
from parl.spending.settings import PaidToolSettings
from parl.spending.tools import PaidTool


@pytest.fixture
def servers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(model) as chat, serving(shop) as api:
        yield chat, api


def evaluated(servers, tasks, settings, **more):
    summary = experiment("run", *servers, tasks, settings, **more).evaluate()
    return summary["policies"]["start"]["all"], summary["usage"]


def test_the_rate_is_never_exceeded_and_waiting_is_no_timeout(servers):
    settings = {"tool.price_of.rate": 6, "tool.price_of.rate_seconds": 0.2}
    start, usage = evaluated(servers, wide_tasks(6, 8), settings | {"budget.tool_seconds": 1.0})
    assert start["score"] == 1
    assert usage["tool_calls"] == len(servers[1].seen) == 6 * 8 + 2 * 6
    assert busiest(servers[1], 0.2) <= 6


def test_the_rate_holds_from_one_process_to_the_next(tmp_path):
    async def one_call():
        ledger = Ledger(path=tmp_path / "spending.json")
        await ledger.end(await ledger.begin("t", PaidToolSettings(rate=1, rate_seconds=0.3), 9))
        return time.monotonic()

    assert -asyncio.run(one_call()) + asyncio.run(one_call()) >= 0.29


def on_terms(team, folder, **terms):
    tools, accounts = team.orchestrator.tools, Accounts(Ledger(), Cache(folder))
    tools[0] = PaidTool(tools[0], PaidToolSettings(**terms), accounts)
    return team


@pytest.mark.parametrize("cache", ["off", "on"])
@pytest.mark.parametrize(("rate", "reason"), [(1, "outage"), (2, "time_budget")])
def test_time_that_runs_out_is_an_outage_only_in_the_queue(tmp_path, cache, rate, reason):
    calls = "".join(parl.write_call("echo", text=text, wait=9) for text in "ab")
    team = on_terms(swarm(says(calls, "done"), seconds=0.2), tmp_path, rate=rate, cache=cache)
    assert asyncio.run(team.run("Go.")).stop_reason == reason


def test_a_blocking_call_that_has_timed_out_keeps_its_place(tmp_path):
    sent = []

    def stalls():
        time.sleep(0.3)
        sent.append(time.monotonic())

    team = swarm(says(parl.write_call("stalls") * 3, "done"), tools=[stalls], tool_seconds=0.01)
    asyncio.run(on_terms(team, tmp_path, rate=1, rate_seconds=0.05).run("Go."))
    assert sent[1] - sent[0] > 0.3


def test_a_replay_makes_no_call_and_leaves_out_what_it_lacks(servers):
    twins = [
        {"question": "price A1 A2", "answer": "1 2"},
        {"question": "and A2 A1", "answer": "2 1"},
    ]
    twins.append({"question": "A1", "answer": "1"})
    settings = {"tool.price_of.price": 0.5, "tool.price_of.cache": "on"}
    first, usage = evaluated(servers, twins, settings)
    # Two parts, and from each of the single agents two calls with a whole question, which fail.
    assert (len(servers[1].seen), usage["cost"], usage["cached_calls"]) == (6, 3, 5)
    settings["tool.price_of.cache"] = "replay"
    again, usage = evaluated(servers, [*twins, {"question": "price A3", "answer": "3"}], settings)
    assert (len(servers[1].seen), usage["cost"]) == (6, 0)
    assert (again["score"], again["tasks"]) == (first["score"], 3) == (1, 3)


def test_tools_never_overshoot_the_cap(servers):
    with pytest.raises(parl.ParlError, match=r"cap of 1 is reached, with 1 spent"):
        evaluated(servers, wide_tasks(6, 8), {"tool.price_of.price": 0.1, "spending.cap": 1.0})
    assert len(servers[1].seen) <= 10


def test_tokens_overshoot_the_cap_by_the_requests_in_flight_at_most(servers):
    # Each reply reads 100 tokens and writes 7, which costs 0.17.
    settings = {"model.input_price": 1e3, "model.output_price": 1e4, "endpoints.concurrency": 3}
    usage = evaluated(servers, wide_tasks(1, 2), settings)[1]
    assert usage["cost"] == pytest.approx(0.17 * len(servers[0].seen))
    assert (usage["model_calls"], usage["input_tokens"], usage["output_tokens"]) == (10, 1000, 70)
    servers[0].seen.clear()
    with pytest.raises(parl.ParlError, match="spending cap"):
        evaluated(servers, wide_tasks(20, 8), settings | {"spending.cap": 1.0})
    assert 6 <= len(servers[0].seen) <= 5 + 3


def judged_run(out, tiny_folder, judge, settings):
    """Each update has 6 verdicts, which cost 1 each. Validation has 1, and the judge's check 3."""
    settings = settings | {"judge.endpoint": judge.url, "judge.model": "j", "judge.cache": "off"}
    settings |= {"judge.input_price": 1e4, "train.updates": 3, "train.checkpoint_every": 9}
    settings |= {"endpoints.concurrency": 1, "judge.rubric": "Good."}
    return tiny_experiment(out, tiny_folder, settings, score=None)


def coin(route, body):
    case = body["messages"][1]["content"]
    return completion(json.dumps({"met": [untied(None, case) > 0.5, False]}))


def test_the_cap_stops_training_and_a_higher_one_resumes_it(tmp_path, tiny_folder):
    with serving(coin) as judge:
        for resume in (False, True):
            with pytest.raises(parl.ParlError, match="add --resume with a higher spending"):
                judged_run(tmp_path, tiny_folder, judge, {"spending.cap": 13.0}).train(resume)
            assert len(judge.seen) == 13
        judged_run(tmp_path, tiny_folder, judge, {"spending.cap": 99.0}).train(resume=True)
    lines = metrics_of(tmp_path)
    assert [(line["total/cost"], line["spent"]) for line in lines] == [(6, 10), (6, 19), (6, 26)]
    assert json.loads((tmp_path / "spending.json").read_text())["spent"] == len(judge.seen) == 26


@pytest.mark.slow
def test_the_rate_and_the_cap_hold_across_workers(tmp_path, tiny_folder, connected):
    settings = {"task_family": "test_spending:family_that_always_calls"}
    settings |= {"cluster.workers": 2, "train.tasks": 4, "budget.critical_steps": 5}
    settings |= {"tool.price_of.rate": 3, "tool.price_of.rate_seconds": 0.2}
    settings |= {"tool.price_of.price": 1.0, "spending.cap": 30.0}
    with serving(shop) as api:
        run = tiny_experiment(
            tmp_path, tiny_folder, settings, tools=[partial(price_of, url=api.url)]
        )
        with pytest.raises(parl.ParlError, match="cap of 30 is reached"):
            run.train()
    assert 24 < len(api.seen) <= 30
    assert busiest(api, 0.2) <= 3
    assert json.loads((tmp_path / "spending.json").read_text())["spent"] == 30


def family_that_always_calls():
    """A random model never calls a tool, so in the workers every turn becomes one."""
    from parl.chat.codec import ChatCodec
    from parl.episode import Call, Turn
    from parl.tasks.assembly import _EMPTY

    if "conftest" not in sys.modules:
        calls = iter(range(1 << 30))
        ChatCodec.decode_turn = lambda *_: Turn("", [Call("price_of", {"part": f"A{next(calls)}"})])
    return _EMPTY


def test_the_context_reaches_the_tool_and_its_cache_key_but_never_the_model(servers):
    def price_of(part: str, tenant: int) -> int:
        return tenant % 10

    tasks = [{"question": "price A1", "answer": n, "Tenant": f"98765{n}"} for n in (1, 2)]
    settings = {"tools.context": "tenant", "tool.price_of.cache": "on"}
    swarm = experiment("run", servers[0], None, tasks, settings, tools=[price_of])
    assert swarm.evaluate()["policies"]["start"]["all"]["score"] == 1
    answer = swarm.run("price A1", {"tenant": 987653})
    assert answer.answer == "3"
    shown = json.dumps([body for _, _, body in servers[0].seen]) + answer.trace.read_text()
    assert "tenant" not in shown
    assert "98765" not in json.dumps([body for _, _, body in servers[0].seen])
    with pytest.raises(parl.ParlError, match="needs 'tenant'"):
        swarm.run("price A1")
    with pytest.raises(parl.ParlError, match="task 1: there is no tenant"):
        experiment("run", servers[0], None, wide_tasks(1, 1), settings, tools=[price_of]).evaluate()


def test_the_model_cannot_choose_the_context():
    def whose(tenant: str) -> str:
        return tenant

    team = swarm(says(parl.write_call("whose", tenant="other"), "done"), tools=[whose])
    team.orchestrator.tools[0] = team.orchestrator.tools[0].hiding(["tenant"])
    (call,) = asyncio.run(team.run("Go.", context={"tenant": "own"})).calls
    assert call.result == "error: argument 'tenant': Extra inputs are not permitted"


def test_mistakes_in_the_terms_are_named(servers):
    assert load_settings(None, ["tool.web.search.cache=on"]).tool["web.search"].cache == "on"
    with pytest.raises(parl.ParlError, match=r"did you mean 'tool.NAME.price'"):
        load_settings(None, ["tool.search.prize=1"])
    with pytest.raises(parl.ParlError, match="nothing has a price"):
        load_settings(None, ["spending.cap=1"])
    with pytest.raises(parl.ParlError, match="names no tool; the tools are: price_of"):
        evaluated(servers, wide_tasks(1, 1), {"tool.prices.rate": 1})
