"""What providers really send and demand, against a mock that does the same."""

import asyncio
import json

import doubles
import pytest
from servers import completion, delegating_model, in_turn, serving

from parl.clients import client
from parl.clients.chat_endpoint import ChatEndpoint
from parl.clients.room import Room
from parl.episode import Episode, StopReason

CALL = ("echo", {"text": "a"})


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0)


class Meter:
    def __init__(self):
        self.output_tokens = 0

    async def check(self):
        pass

    async def charge(self, input_tokens, output_tokens):
        self.output_tokens += output_tokens
        return output_tokens


def ask(answer, question="Go.", **options):
    """The episode, and the bodies that the server was sent."""

    async def episode():
        http = client.HttpClient(server.url, "NO_KEY", 4, 2, 5)
        engine = ChatEndpoint(http, "m", **options)
        try:
            return await doubles.swarm(engine, engine).run(question)
        finally:
            await http.close()

    with serving(answer) as server:
        return asyncio.run(episode()), [body for *_, body in server.seen]


def with_message(reply, **fields):
    reply["choices"][0]["message"] |= fields
    return reply


def refusal(message, status=400):
    return status, {"error": {"message": message, "type": "invalid_request_error"}}, {}


@pytest.mark.parametrize(
    "fault",
    [
        completion("The capital is", finish_reason="error"),
        completion("The capital is", finish_reason="abort"),
        completion("The capital is", finish_reason="insufficient_system_resource"),
        completion(None, finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"),
        {"error": {"code": 429, "message": "slow down"}},
        {"error": {"code": "502", "message": "upstream"}},
        {"error": "overloaded"},
        {"choices": []},
        {"choices": None},
    ],
    ids=str,
)
def test_a_failure_under_status_200_is_retried_and_is_never_an_answer(fault):
    assert ask(in_turn(fault, completion("done")))[0].answer == "done"
    episode, sent = ask(in_turn(fault))
    assert (episode.stop_reason, episode.answer, len(sent)) == (StopReason.OUTAGE, None, 3)


@pytest.mark.parametrize(
    "reply",
    [
        completion("The capital is", finish_reason="content_filter"),
        completion("The capital is", finish_reason="sensitive"),
        with_message(completion(), refusal="I cannot help."),
        {"error": {"code": 402, "message": "no credit"}},
    ],
    ids=str,
)
def test_what_would_happen_again_is_not_retried(reply):
    episode, sent = ask(in_turn(reply, completion("done")))
    assert (episode.stop_reason, episode.answer, len(sent)) == (StopReason.OUTAGE, None, 1)


@pytest.mark.parametrize("reason", ["eos", "end_turn", "STOP", "stop_sequence", None])
def test_other_words_for_a_finished_turn(reason):
    assert ask(in_turn(completion("done", finish_reason=reason)))[0].stop_reason == "answered"


def test_broken_replies_and_hidden_thinking_are_paid_for():
    thought = completion("done") | {
        "usage": {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 400}
    }
    episode, _ = ask(in_turn(completion("d", finish_reason="error"), thought), meter=(m := Meter()))
    assert (m.output_tokens, episode.turns[0].cost, episode.total_tokens) == (307, 307, 300)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Look it up."},
        {"reasoning_content": ""},
        {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
    ],
    ids=str,
)
def test_what_a_provider_attaches_goes_back_to_it(fields):
    first = with_message(completion(None, CALL, CALL), **fields)
    signature = {"google": {"thought_signature": "opaque"}}
    first["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature
    episode, sent = ask(in_turn(first, completion("done")))
    back = sent[1]["messages"][2]
    assert fields.items() <= back.items()
    assert [call.get("extra_content") for call in back["tool_calls"]] == [signature, None]
    assert "opaque" not in Episode("t", "all", episode).to_json()


def test_a_provider_that_refuses_its_own_field_gets_it_no_more():
    def answer(route, body):
        if any("reasoning_content" in message for message in body["messages"]):
            return refusal("'messages.2' : property 'reasoning_content' is unsupported")
        calls = [CALL] * (len(body["messages"]) < 6)
        return with_message(completion("done", *calls), reasoning_content="Hm.")

    episode, sent = ask(answer)
    assert (episode.answer, len(episode.turns), len(sent)) == ("done", 3, 4)


@pytest.mark.parametrize(
    "message",
    [
        "`temperature` is deprecated for this model.",
        "Temperature should be greater than 0",
        "invalid temperature: only 1 is allowed for this model",
        "Unsupported value: 'temperature' does not support 0 with this model.",
    ],
)
def test_a_refused_temperature_is_left_out_with_a_warning(message, caplog):
    episode, _ = ask(
        lambda _, body: refusal(message) if "temperature" in body else completion("ok")
    )
    assert episode.answer == "ok"
    assert "refuses the temperature" in caplog.text


@pytest.mark.parametrize(
    "reply",
    [
        refusal("The input token count (1200000) exceeds the maximum number of tokens allowed"),
        refusal("Invalid request: Your request exceeded model token limit: 262144"),
        refusal("This model's maximum prompt length is 131072 but the request contains 537812"),
        refusal("Input is too long for requested model."),
        refusal("This model's maximum context length is 4096 tokens", 500),
        {"choices": [{"error": {"code": 400, "message": "maximum context length is 8192"}}]},
        {"error": {"code": 400, "message": "prompt is too long"}},
        completion("The capital", finish_reason="model_context_window_exceeded"),
    ],
    ids=str,
)
def test_a_full_context_is_no_outage(reply):
    assert ask(in_turn(reply))[0].stop_reason is StopReason.CONTEXT_FULL


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": "done"}],
        [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "done"}],
        "[THINK]Hm.[/THINK]done",
        "Hm.[/THINK]done",
        "<|channel>thought\nHm.<channel|>done",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>done",
    ],
    ids=str,
)
def test_thinking_is_not_the_answer(content):
    episode, _ = ask(in_turn(completion(content)))
    assert (episode.answer, episode.turns[0].reasoning) == ("done", "Hm.")


def test_a_server_that_drops_the_tools_gets_them_in_the_prompt():
    def answer(route, body):
        said = [message["content"] for message in body["messages"]]
        text = '<call>echo {"text": "Graz"}</call>' if "echo(" in said[0] else "invented"
        reply = completion(said[-1] if "<result>" in said[-1] else text)
        return reply | {"usage": {"prompt_tokens": 20 + len("".join(said)) // 4}}

    episode, sent = ask(answer)
    assert episode.answer == "<result>Graz</result>"
    assert ["tools" in body for body in sent] == [True, False, False, False]


@pytest.mark.parametrize("counts", [[200], [63, 63], [63, 90, 20]])
def test_an_answer_without_a_call_stands_if_the_tools_were_not_dropped(counts):
    replies = [
        completion(f"reply {at}") | {"usage": {"prompt_tokens": n}} for at, n in enumerate(counts)
    ]
    episode, sent = ask(in_turn(*replies))
    assert (episode.answer, len(sent)) == ("reply 0", len(counts))


def test_our_call_format_and_other_fields_can_be_chosen_for_an_endpoint(parl):
    replies = completion('<call>assign_task {"agent": "w", "prompt": "x"}</call>'), completion("y")
    extra = 'model.extra_body={"reasoning_effort": "low", "seed": null}'
    with serving(in_turn(*replies)) as server:
        at = "--endpoint", server.url, "--model=m"
        assert parl("run", "Go.", *at, "--set=model.call_format=parl", "--set", extra)[1] == "y\n"
    first, subagent, last = (body for *_, body in server.seen)
    assert "assign_task(agent: string, prompt: string)" in first["messages"][0]["content"]
    assert last["messages"][-1] == {"role": "user", "content": "<result>y</result>"}
    for body in (first, subagent):
        assert body["reasoning_effort"] == "low"
        assert not {"tools", "seed"} & body.keys()


@pytest.mark.parametrize(
    ("body", "message"),
    [("low", "a JSON object"), ('{"stream": true}', "itself"), ('{"api_key": "sk-1"}', "no key")],
)
def test_a_wrong_extra_body_is_refused(parl, body, message):
    code, _, err = parl("eval", "geo", "--set", f"subagent.extra_body={body}")
    assert (code, message in err, "sk-1" in err) == (1, True, False)


def failing_for(*prompts):
    model = delegating_model("echo", "text")

    def answer(route, body):
        prompt, is_subagent = body["messages"][1]["content"], "tools" not in body
        if prompt in prompts:
            return refusal("bad request")
        return completion(f"did-{prompt}") if is_subagent else model(route, body)

    return answer


def test_one_sub_agents_outage_spares_the_question_but_not_the_score(parl):
    with serving(failing_for("A2")) as server:
        code, out, _ = parl("run", "A1 A2 A3", "--endpoint", server.url, "--model=m", "--json")
        assert (code, json.loads(out)["answer"].split()[::9]) == (0, ["did-A1", "did-A3"])
        assert server.url not in json.loads(out)["answer"]
    with serving(failing_for("A1", "A2")) as server:
        code, _, err = parl("run", "A1 A2", "--endpoint", server.url, "--model=m")
        assert (code, "bad request" in err) == (1, True)
    create = ("create_subagent", {"name": "w", "system_prompt": "Work."})
    assign = [("assign_task", {"agent": "w", "prompt": prompt}) for prompt in "ab"]
    episode, _ = ask(in_turn(completion(None, create, *assign), refusal("bad"), completion("ok")))
    assert episode.stop_reason is StopReason.OUTAGE


def test_an_empty_reply_is_an_error_to_the_parent():
    turns = doubles.says(doubles.CREATE + doubles.assign("x"), "done")
    episode = doubles.run(turns, doubles.says(" "))
    assert doubles.results(episode)[1] == "error: the sub-agent ended with an empty message"


def ollama(window, results, kept=None, fingerprint="fp_ollama"):
    """Drops the first messages after the system's, and then the first tokens, here words."""

    def answer(route, body):
        system, *rest = (3 + len((said["content"] or "").split()) for said in body["messages"])
        system += 150  # the tools
        while len(rest) > 1 and system + sum(rest) > window:
            del rest[0]
        read = system + sum(rest) if system + sum(rest) <= window else kept or window
        done = sum(said["role"] == "tool" for said in body["messages"])
        calls = [("echo", {"text": "go " * words}) for words in results[done : done + 1]]
        about = {"usage": {"prompt_tokens": read}, "system_fingerprint": fingerprint}
        return completion("done", *calls) | about

    return answer


@pytest.mark.parametrize(
    ("server", "words", "turns"),
    [
        (ollama(2048, []), 1900, 0),
        (ollama(4096, [], kept=2050), 4000, 0),
        (ollama(3000, []), 2900, 0),
        (ollama(2048, [], fingerprint=None), 1900, 0),
        (ollama(3000, [], fingerprint=None), 9000, 0),
        (ollama(2048, [600, 600, 680]), 20, 3),
        (ollama(2048, [400]), 1600, 1),
        (ollama(2048, [400], fingerprint=None), 1600, 1),
    ],
)
def test_a_prompt_that_the_server_cut_in_silence_is_a_full_context(server, words, turns, caplog):
    episode, _ = ask(server, "go " * words)
    assert (episode.stop_reason, episode.answer) == (StopReason.CONTEXT_FULL, None)
    assert (len(episode.turns), "OLLAMA_CONTEXT_LENGTH" in caplog.text) == (turns, True)


@pytest.mark.parametrize(
    ("server", "question", "requests"),
    [
        (ollama(2048, [100, 100]), "go " * 200, 3),
        (ollama(2048, []), "go " * 1850, 2),
        (ollama(4096, [], fingerprint=None), "go " * 1890, 2),
        (ollama(4096, [], fingerprint=None), "go " * 3000, 1),
        (ollama(4096, [5]), "internationalisation " * 500, 4),
    ],
    ids=range(5),
)
def test_a_prompt_that_fits_is_answered_and_only_doubt_costs_a_request(server, question, requests):
    episode, sent = ask(server, question)
    assert (episode.answer, len(sent)) == ("done", requests)


def google(message="Quota exceeded.", **detail):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo"} | detail]
    return {"error": {"code": 429, "message": message, "details": details}}


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (google(retryDelay="26s"), 26),
        ([google("Please retry in 58.82s.", retryDelay="58s")], 58.82),
        ({"error": {"message": json.dumps(google(retryDelay="1.5s"), indent=2)}}, 1.5),
        ({"error": {"message": "Please try again in 1m2.5s. Upgrade for more."}}, 62.5),
        ({"error": {"message": "Please try again in 820ms."}}, 0.82),
        ({"error": {"message": "Please retry after 2 minutes."}}, 120),
        ({"error": {"message": "Too many of: Should I retry in 500s?"}}, 0),
    ],
    ids=str,
)
def test_a_delay_in_the_body_is_kept(body, seconds, monkeypatch):
    waits = []
    monkeypatch.setattr(Room, "keep_quiet", lambda room, wait: waits.append(wait))
    episode, _ = ask(in_turn((429, body, {}), completion("done")), "Should I retry in 500s?")
    assert (episode.answer, waits) == ("done", [pytest.approx(seconds)])


def test_a_delay_of_hours_is_an_outage_at_once():
    episode, sent = ask(in_turn((429, [google(retryDelay="52758s")], {})))
    assert ("asks to wait 52758 seconds" in episode.error, len(sent)) == (True, 1)
