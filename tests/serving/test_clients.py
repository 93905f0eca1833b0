"""What real clients send, through OpenAI's own, which checks each reply against its types."""

import openai
import pytest
from served_shop import asking, served

OWN = {"model": "mine", "metadata": {"tenant": "t"}}
TOOL = {"name": "clock", "parameters": {"type": "object", "properties": {}}}


def strict(url):
    return openai.OpenAI(base_url=url, api_key="k", max_retries=0, _strict_response_validation=True)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("export"), key="k") as url:
        yield strict(url)


@pytest.mark.parametrize(
    "choice", [None, "auto", "none", {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}}]
)
def test_a_clients_tools_and_their_earlier_calls_are_ignored(api, choice):
    call = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "noon at Z9 sharp"},
        {"role": "user", "content": "A1"},
    ]
    tools = {"tools": [{"type": "function", "function": TOOL}], "tool_choice": choice}
    message = api.chat.completions.create(**OWN, messages=messages, **tools).choices[0].message
    assert (message.content, message.tool_calls) == ("t:A1", None)


def test_the_model_is_retrieved_and_what_is_not_there_is_named(api):
    assert api.models.retrieve("mine") == api.models.list().data[0]
    with pytest.raises(openai.NotFoundError, match="the only model here is 'mine'"):
        api.models.retrieve("maker/other")
    with pytest.raises(openai.NotFoundError, match="this server takes POST /v1/chat"):
        api.embeddings.create(model="mine", input="A1")
    with pytest.raises(openai.AuthenticationError):
        api.with_options(api_key="wrong").models.retrieve("mine")


def test_a_response_is_the_chats_answer_whole_and_streamed(api):
    chat = api.chat.completions.create(**asking("A1 B2"))
    more = {"instructions": "Mind C3 too.", "tools": [{"type": "function", **TOOL}]}
    whole = api.responses.create(**OWN, input="A1 B2", **more)
    with api.responses.stream(**OWN, input="A1 B2") as stream:
        events, streamed = list(stream), stream.get_final_response()
    for reply in (whole, streamed):
        assert (reply.output_text, reply.status) == ("t:A1 t:B2", "completed")
        assert (reply.usage.input_tokens, reply.usage.output_tokens) == (600, 42)
        assert reply.swarm == chat.swarm
    assert "".join(getattr(event, "delta", "") for event in events) == "t:A1 t:B2"
    assert [event.sequence_number for event in events] == list(range(len(events)))
    as_json = api.responses.create(**OWN, input="A1", text={"format": {"type": "json_object"}})
    assert as_json.output_text.startswith('{"answer": "t:A1"')


def test_a_responses_output_can_be_sent_back(api):
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "of C3 and"}]},
        {"type": "reasoning", "id": "1", "summary": [], "content": [{"type": "reasoning_text"}]},
        *api.responses.create(**OWN, input="A1").output,
        {"type": "message", "role": "user", "content": "B2"},
    ]
    assert api.responses.create(**OWN, input=items).output_text == "t:C3 t:B2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"previous_response_id": "resp_1"}, "send the earlier messages"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "keeps no earlier items"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input.0.content"),
        ({"input": []}, "last message"),
        ({"tool_choice": {"type": "web_search"}}, "tools of its own"),
    ],
)
def test_a_response_that_cannot_be_given_gets_a_400(api, change, message):
    with pytest.raises(openai.BadRequestError, match=message):
        api.responses.create(**OWN | {"input": "A1"} | change)


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_that_fails_raises(api, stream):
    with pytest.raises(openai.APIError, match="a model or a tool failed"):
        list(api.responses.create(**OWN, input="Down0", stream=stream))


def test_a_response_that_a_budget_stopped_is_incomplete(tmp_path):
    with served(tmp_path, settings={"budget.critical_steps": 1}) as url:
        *_, last = strict(url).responses.create(**OWN, input="A1", stream=True)
    assert (last.type, last.response.status) == ("response.incomplete", "incomplete")
