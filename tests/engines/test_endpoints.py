"""Chat endpoints, against a mock that fails in the ways real ones do."""

import asyncio
import threading
import time
from email.utils import formatdate

import doubles
import pytest
from servers import completion, delegating_model, in_turn, serving

from parl.clients.chat_endpoint import ChatEndpoint
from parl.clients.client import HttpClient
from parl.episode import StopReason

KEY = "sk-not-for-logs"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY + "\n")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("parl.clients.client.FIRST_PAUSE_SECONDS", 0)


def ask(server, question="Go.", concurrency=4, retries=2, seconds=5, thinking="auto", **budget):
    async def episode():
        client = HttpClient(server.url, "TEST_KEY", concurrency, retries, seconds)
        engine = ChatEndpoint(client, "m", thinking)
        try:
            return await doubles.swarm(engine, engine, **budget).run(question)
        finally:
            await client.close()

    return asyncio.run(episode())


def test_calls_and_results_travel_as_native_messages():
    calls = completion("Let me see.", ("echo", {"text": "é"}), ("echo", {"text": "b"}))
    with serving(in_turn(calls, completion("done"))) as server:
        episode = ask(server, thinking="off")
    assert (episode.answer, episode.total_tokens) == ("done", 14)
    _, headers, body = server.seen[1]
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert [tool["function"]["name"] for tool in body["tools"]] == [
        "echo",
        "create_subagent",
        "assign_task",
    ]
    system, user, assistant, *results = body["messages"]
    assert (system["content"], user["content"]) == ("Be brief.", "Go.")
    assert assistant["tool_calls"][0] == {
        "id": "call_0",
        "type": "function",
        "function": {"name": "echo", "arguments": '{"text": "é"}'},
    }
    assert [(r["tool_call_id"], r["content"]) for r in results] == [
        ("call_0", "é"),
        ("call_1", "b"),
    ]


def test_requests_in_flight_stay_within_the_limit():
    model, inside, most = delegating_model("echo", "text"), [], []
    full = threading.Event()

    def answer(route, body):
        inside.append(1)
        most.append(len(inside))
        if len(inside) == 3:
            full.set()
        if body["messages"][0]["content"] == "Work.":
            full.wait(5)
        inside.pop()
        return model(route, body)

    parts = " ".join(f"A{number}" for number in range(9))
    with serving(answer) as server:
        episode = ask(server, parts, concurrency=3)
    assert (episode.answer, episode.critical_steps, max(most)) == (parts, 4, 3)


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(header):
    with serving(in_turn((429, "", {"Retry-After": header()}), completion("done"))) as server:
        assert ask(server).answer == "done"
    assert server.seen[1][0] - server.seen[0][0] >= 0.8


@pytest.mark.parametrize(
    "fault", [(429, "", {}), (503, "", {"Retry-After": "soon"}), None, "<html>"], ids=str
)
def test_two_faults_are_ridden_out_and_three_are_an_outage(fault):
    with serving(in_turn(fault, fault, completion("done"))) as server:
        assert ask(server).answer == "done"
    with serving(in_turn(fault)) as server:
        assert ask(server).stop_reason is StopReason.OUTAGE
    assert len(server.seen) == 3


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, f"bad key {KEY}", {}), "401; check the key in TEST_KEY"),
        ((404, f"no such model for {KEY}", {}), "404: no such model for [key]"),
        ((307, "", {"Location": "/elsewhere"}), "307"),
        ((429, "quota", {"Retry-After": "86400"}), "asks to wait 86400 seconds"),
        ({"result": "done"}, "sent no chat completion"),
    ],
)
def test_what_cannot_get_better_is_not_retried_and_the_key_is_never_repeated(reply, message):
    with serving(in_turn(reply)) as server:
        episode = ask(server)
    assert (episode.stop_reason, len(server.seen)) == (StopReason.OUTAGE, 1)
    assert message in episode.error
    assert KEY not in repr(episode)


def test_a_server_that_hangs_is_an_outage():
    over = threading.Event()
    with serving(lambda route, body: over.wait(5) and None) as server:
        episode = ask(server, retries=0, seconds=0.05)
        over.set()
    assert "ReadTimeout" in episode.error


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((400, "This model's maximum context length is 8 tokens", {}), StopReason.CONTEXT_FULL),
        ((400, "the request exceeds the available context size", {}), StopReason.CONTEXT_FULL),
        (completion("half", finish_reason="length"), StopReason.TURN_TOO_LONG),
    ],
)
def test_limits_have_their_own_stop_reasons(reply, reason):
    with serving(in_turn(reply)) as server:
        assert ask(server).stop_reason is reason


def test_reported_tokens_count_against_the_budget():
    with serving(in_turn(completion(None, ("echo", {"text": "a"})))) as server:
        episode = ask(server, tokens=20)
    assert episode.stop_reason is StopReason.TOKEN_BUDGET
    assert [body["max_tokens"] for _, _, body in server.seen] == [20, 13, 6]


def test_malformed_calls_and_shared_ids_get_one_reply_each():
    reply = completion(None, ("echo", '{"text": '), ("echo", "[]"), ("echo", {"text": "a"}))
    for call in reply["choices"][0]["message"]["tool_calls"]:
        call["id"] = "same"
    with serving(in_turn(reply, completion("hm</think>\ndone"))) as server:
        episode = ask(server)
    assert [call.failed for call in episode.calls] == [True, True, False]
    assert len({message["tool_call_id"] for message in server.seen[1][2]["messages"][3:]}) == 3
    assert (episode.answer, episode.turns[1].reasoning) == ("done", "hm")


def test_a_field_that_the_model_refuses_is_dropped_or_renamed():
    def answer(route, body):
        for field in ("max_tokens", "temperature"):
            if field in body:
                return 400, f"Unsupported parameter: '{field}'", {}
        return completion("done")

    with serving(answer) as server:
        assert ask(server).answer == "done"
    assert server.seen[-1][2]["max_completion_tokens"] == 1024
