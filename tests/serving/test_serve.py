"""The server on loopback, through OpenAI's own client. Its models are at a scripted endpoint."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import openai
import pytest
import tiny_models
from served_shop import asking, client, running, served, until


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with served(tmp_path_factory.mktemp("export")) as url:
        yield url


@contextmanager
def left_hanging(url, question, stream=False):
    body = json.dumps(asking(question, stream=stream))
    with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as line:
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        line.sendall(f"{head}\r\n\r\n{body}".encode())
        until(lambda: running == set(question.split()))
        yield


def test_the_official_client_gets_answers_whole_and_streamed(url):
    assert [each.id for each in client(url).models.list()] == ["mine"]
    reply = client(url).chat.completions.create(**asking("A1 B2"))
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (
        "t:A1 t:B2",
        "stop",
    )
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (600, 42)
    counts = {"critical_steps": 4, "subagents": 2, "stop_reason": "answered", "missing": []}
    counts["modelled_seconds"] = pytest.approx(2.4)
    assert {name: reply.swarm[name] for name in counts} == counts
    options = {"stream_options": {"include_usage": True}}
    with client(url).chat.completions.stream(**asking("A1 B2", **options)) as stream:
        streamed = stream.get_final_completion()
    assert (streamed.choices[0].message.content, streamed.usage) == ("t:A1 t:B2", reply.usage)


def test_a_hundred_questions_at_once_are_never_mixed_up(url):
    async def ask(api, n):
        reply = await api.chat.completions.create(**asking(f"A{n} B{n}", f"t{n}", stream=n % 2 > 0))
        if n % 2:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
        return reply.choices[0].message.content

    async def ask_all():
        async with client(url, kind=openai.AsyncOpenAI) as api:
            return await asyncio.gather(*(ask(api, n) for n in range(100)))

    assert asyncio.run(ask_all()) == [f"t{n}:A{n} t{n}:B{n}" for n in range(100)]


@pytest.mark.parametrize("stream", [False, True])
def test_overload_gets_a_429_until_a_client_leaves_and_its_subagents_end(tmp_path, stream):
    with served(tmp_path, most_questions=1) as url:
        with left_hanging(url, "Slow1 Slow2", stream), pytest.raises(openai.RateLimitError):
            client(url).chat.completions.create(**asking("A1"))
        until(lambda: not running)
        until(lambda: httpx2.post(f"{url}/chat/completions", json=asking("A1")).is_success)


def test_an_oversized_request_gets_a_413_whether_or_not_it_says_its_length(url):
    for content in (b" " * (2 << 20), iter([b" " * (1 << 19)] * 3)):
        assert httpx2.post(f"{url}/chat/completions", content=content).status_code == 413


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metadata": {}}, "needs 'tenant'"),
        ({"metadata": {"tenant": ["a"]}}, "does not fit"),
        ({"n": 2}, "n: "),
        ({"messages": [{"role": "user", "content": " "}]}, "empty"),
        ({"messages": [{"role": "assistant", "content": "a"}]}, "last message"),
        ({"tool_choice": "required"}, "tool_choice: the swarm calls only"),
        ({"tool_choice": {"type": "function", "function": {"name": "f"}}}, "tool_choice: "),
        ({"tool_choice": {"allowed_tools": {"mode": "required"}}}, "tool_choice: "),
        ({"function_call": {"name": "f"}}, "function_call: "),
    ],
)
def test_what_cannot_be_honoured_gets_a_400(url, change, message):
    with pytest.raises(openai.BadRequestError, match=message):
        client(url).chat.completions.create(**asking("A1") | change)


def test_earlier_messages_reach_the_swarm(url):
    messages = [{"role": "user", "content": "of A1 and"}, {"role": "user", "content": "B2"}]
    reply = client(url).chat.completions.create(**asking("") | {"messages": messages})
    assert reply.choices[0].message.content == "t:A1 t:B2"


@pytest.mark.parametrize("stream", [False, True])
def test_an_outage_is_an_error_whose_cause_only_the_log_has(url, stream, caplog):
    with pytest.raises(openai.APIError, match="a model or a tool failed") as error:
        list(client(url).chat.completions.create(**asking("Down0", stream=stream)))
    assert "secret" not in str(error.value) + caplog.text
    assert "failed: Outage from price_of (served_shop.py:" in caplog.text


def test_a_key_is_checked_and_without_one_web_pages_are_refused(tmp_path, url):
    for headers in ({"Origin": "http://page.test"}, {"Host": "page.test"}):
        assert httpx2.get(f"{url}/models", headers=headers).status_code == 403
    with served(tmp_path, key="right") as guarded:
        assert client(guarded, "right").chat.completions.create(**asking("A1")).choices
        with pytest.raises(openai.AuthenticationError):
            client(guarded, "wrong").chat.completions.create(**asking("A1"))


def test_any_other_address_needs_a_key(parl, monkeypatch):
    monkeypatch.delenv("PARL_SERVE_KEY", raising=False)
    code, _, err = parl("serve", "export", "--host", "0.0.0.0")
    assert (code, "set a key in PARL_SERVE_KEY" in err) == (1, True)


def test_a_system_message_and_an_empty_turn_change_nothing(url):
    messages = [
        {"role": "system", "content": "You help B2 and others."},
        {"role": "assistant", "content": None},
        {"role": "user", "content": "A1"},
        {"role": "developer", "content": "Mind C3 too."},
    ]
    reply = client(url).chat.completions.create(**asking("") | {"messages": messages})
    assert reply.choices[0].message.content == "t:A1"


def test_one_sub_agents_outage_leaves_the_others_results(url):
    reply = client(url).chat.completions.create(**asking("A1 Down0 B2"))
    expected = "t:A1 error: the sub-agent's model or tool is down t:B2"
    assert reply.choices[0].message.content == expected


def test_a_server_that_stops_drains_and_then_says_so_in_json(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("parl.serving.service.DRAIN_SECONDS", 2)

    def post(question, stream):
        return httpx2.post(
            f"{url}/chat/completions", json=asking(question, stream=stream), timeout=60
        )

    with ThreadPoolExecutor(3) as clients, served(tmp_path) as url:
        asked = ("Slow1", False), ("Slow2", True), ("Last3", False)
        whole, streamed, drained = (clients.submit(post, *each) for each in asked)
        until(lambda: len(running) == 3)
    assert drained.result().json()["choices"][0]["message"]["content"] == "t:Last3"
    assert (whole.result().status_code, whole.result().json()["error"]["code"]) == (
        503,
        "shutting_down",
    )
    assert '"shutting_down"}}\n\ndata: [DONE]' in streamed.result().text
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_question_past_the_context_gets_a_400(tmp_path, stream):
    tiny_models.tokenizer().save_pretrained(tmp_path)
    with served(tmp_path, api="vllm") as url:
        for size in (20_000, 900_000):
            with pytest.raises(openai.BadRequestError, match="longer than the model"):
                client(url).chat.completions.create(**asking("?" * size, stream=stream))
