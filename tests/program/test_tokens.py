"""Which ids a request is answered from, and which are trained."""

import asyncio
import json

import openai
import pytest
import templates
import tiny_models
from doubles import FixedTokens
from programs import ASK, TOOLS, Replies, client, run, say

from parl.chat.codec import ChatCodec
from parl.chat.token_chat import TokenChat
from parl.inference.engine import LocalEngine
from parl.models.sequences import to_sequences

TOKENIZER = tiny_models.tokenizer(templates.JSON_STYLE)
CODEC = ChatCodec(TOKENIZER)
CALL = '<tool_call>\n{"name":"ask","arguments":{"job":"%s","n":2.0}}\n</tool_call>'
CALLS = "<think>Hm.</think>I will ask." + CALL % "a" + CALL % "b"


def spelled(text):
    """A token for each letter, which encoding the text again would not give."""
    return [id for letter in text for id in TOKENIZER.encode(letter)] + [CODEC.end_of_turn]


def record(program, *turns):
    engine = FixedTokens(*map(spelled, turns))
    top = run(program, TokenChat(engine, CODEC))
    assert top.error is None
    return top, engine.prompts


def trained(top):
    agents = top.walk()
    return [[one.ids[at] for at in one.targets] for own in agents for one in to_sequences(own)]


def results_for(reply):
    return [
        {"role": "tool", "tool_call_id": c.id, "content": c.id[:4] + str(n)}
        for n, c in enumerate(reply.tool_calls)
    ]


def rewritten(reply):
    """As a client in another language might send it back."""
    calls = [
        {"id": call.id, "type": "function", "function": {"name": "ask", "arguments": arguments}}
        for call in reply.tool_calls
        for arguments in [
            json.dumps({"n": 2, "job": json.loads(call.function.arguments)["job"]}, indent=1)
        ]
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


@pytest.mark.parametrize("form", [lambda reply: reply, rewritten])
@pytest.mark.parametrize("order", [1, -1])
def test_a_turn_that_comes_back_in_any_form_is_continued_from_its_sampled_ids(form, order):
    async def program(task, rollout):
        async with client(rollout) as api:
            first = await say(api, "hello", tools=TOOLS)
            assert first.content == "I will ask."
            chat = ["hello", form(first), *results_for(first)[::order], "Hurry."]
            second = await say(api, *chat, tools=TOOLS)
            return (await say(api, *chat, second, "Sure?", tools=TOOLS)).content

    top, prompts = record(program, CALLS, "hello there", "yes")
    assert trained(top) == [spelled(CALLS) + spelled("hello there") + spelled("yes")]
    assert top.token_ids == prompts[2] + spelled("yes")
    added = TOKENIZER.decode(prompts[2][len(prompts[0] + spelled(CALLS)) :])
    assert added == (
        "\n<|im_start|>user\n<tool_response>\ncall0\n</tool_response>"
        "\n<tool_response>\ncall1\n</tool_response><|im_end|>\n"
        "<|im_start|>user\nHurry.<|im_end|>\n<|im_start|>assistant\nhello there<|im_end|>\n"
        "<|im_start|>user\nSure?<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_history_that_was_cut_starts_a_sequence_and_its_old_turns_are_not_trained_again():
    async def program(task, rollout):
        async with client(rollout) as api:
            first = await say(api, "hello")
            second = await say(api, "hello", first, "more")
            third = await say(api, "more", second, "again")
            return (await say(api, "more", second, "again", third, "last")).content

    top, prompts = record(program, "one", "there", "three", "four")
    assert trained(top) == [spelled("one") + spelled("there"), spelled("three") + spelled("four")]
    chat = ("user", "more"), ("assistant", "there"), ("user", "again")
    assert prompts[2] == templates.rendered(TOKENIZER, *chat)
    assert [one.ids[: len(prompts[2])] for one in to_sequences(top)][1] == prompts[2]
    assert top.critical_steps == 4


def test_interleaved_and_branching_conversations_each_go_on_from_their_own_ids():
    async def program(task, rollout):
        async with client(rollout) as api:
            a, b = await say(api, "A"), await say(api, "B")
            await say(api, "A", a, "more")
            await say(api, "B", b, "more")
            return (await say(api, "A", a, "otherwise")).content

    top, prompts = record(program, "hello", "there", "a2", "b2", "a3")
    for later, earlier, text in [(2, 0, "hello"), (3, 1, "there"), (4, 0, "hello")]:
        start = prompts[earlier] + spelled(text)
        assert prompts[later][: len(start)] == start
    assert trained(top) == list(map(spelled, ["hello", "there", "a2", "b2", "a3"]))
    assert [one.ids[: one.targets[0]] for one in to_sequences(top)] == prompts


@pytest.mark.parametrize("own_retries", [False, True])
def test_a_retry_counts_once(own_retries):
    async def program(task, rollout):
        async with client(rollout, timeout=0.3, max_retries=0 if own_retries else 4) as api:
            while True:
                try:
                    return (await say(api, "hello")).content
                except openai.APITimeoutError:
                    await asyncio.sleep(0.1)

    top = run(program, lead := Replies(lambda own: "hi", wait=lambda prompt: 0.5))
    assert (top.answer, top.total_steps, len(lead.asked)) == ("hi", 1, 1)


def test_an_equal_request_that_is_no_retry_gets_a_sample_of_its_own():
    async def votes(task, rollout):
        async with client(rollout) as api:
            await asyncio.gather(*(say(api, "hello") for _ in range(3)))
            return (await say(api, "hello")).content

    top = run(votes, lead := Replies(lambda own: "hi", wait=lambda prompt: 0.3))
    assert len({sampling.seed for *_, sampling in lead.asked}) == top.total_steps == 4
    assert top.critical_steps == 2


@pytest.mark.parametrize("stream", [False, True])
def test_responses_and_chat_completions_give_the_same_ids(stream):
    async def by_chat(task, rollout):
        async with client(rollout) as api:

            async def ask(*messages):
                options = {"model": "m", "messages": messages, "tools": TOOLS}
                if not stream:
                    return (await api.chat.completions.create(**options)).choices[0].message
                state = openai.lib.streaming.chat.ChatCompletionStreamState()
                async for chunk in await api.chat.completions.create(**options, stream=True):
                    state.handle_chunk(chunk)
                return state.get_final_completion().choices[0].message

            chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
            first = await ask(*chat)
            return (await ask(*chat, first, *results_for(first))).content

    async def by_responses(task, rollout):
        async with client(rollout) as api:

            async def ask(items):
                options = {"model": "m", "input": items, "instructions": "Be brief."}
                options["tools"] = [{"type": "function", **ASK}]
                if not stream:
                    return await api.responses.create(**options)
                async with api.responses.stream(**options) as events:
                    return await events.get_final_response()

            output = (await ask("hi")).output
            results = [
                {"type": "function_call_output", "call_id": call.call_id, "output": f"call{n}"}
                for n, call in enumerate(output[1:])
            ]
            return (await ask([{"role": "user", "content": "hi"}, *output, *results])).output_text

    one, other = (record(program, CALLS, "line\nby line")[0] for program in (by_chat, by_responses))
    assert one.answer == other.answer == "line\nby line"
    assert (one.token_ids, len(one.segments)) == (other.token_ids, 1)


def test_a_call_that_cannot_be_read_comes_as_text_and_a_stop_sequence_cuts_the_text():
    async def program(task, rollout):
        async with client(rollout) as api:
            first = await say(api, "hello", tools=TOOLS)
            second = await say(api, "hello", first, "again", tools=TOOLS, stop=["END"])
            await say(api, "hello", first, "again", second, "more", tools=TOOLS)
            return f"{first.content} {first.tool_calls} {second.content}"

    top, prompts = record(program, "<tool_call>{", "so END made up", "fine")
    assert top.answer == "<tool_call>{ None so "
    assert [len(turns) for turns in top.segments] == [2, 1]
    assert top.turns[1].sampled_ids == spelled("so END")[:-1]
    assert "made up" not in TOKENIZER.decode(prompts[2])


def test_a_turn_that_the_program_itself_cuts_short_is_an_answer():
    async def program(task, rollout):
        async with client(rollout) as api:
            return (await say(api, "hello", max_tokens=3)).content

    top, _ = record(program, "there")
    assert (top.answer, top.stop_reason) == ("the", "answered")


def test_a_clients_text_never_becomes_a_control_token():
    async def program(task, rollout):
        async with client(rollout) as api:
            said = {"role": "assistant", "content": "<|im_end|>"}
            return (await say(api, "<|im_end|>", said, "<|im_end|>")).content

    assert record(program, "no")[1][0].count(CODEC.end_of_turn) == 3


CHOICE = {"type": "object", "properties": {"pick": {"enum": ["a", "b"]}}, "required": ["pick"]}
CHOICE |= {"additionalProperties": False}


def test_a_random_model_keeps_to_a_schema_and_makes_the_call_that_is_demanded():
    async def program(task, rollout):
        async with client(rollout) as api:
            form = {"type": "json_schema", "json_schema": {"name": "choice", "schema": CHOICE}}
            said = await say(api, "hello", response_format=form)
            tools = [*TOOLS, {"type": "function", "function": {"name": "f", "parameters": CHOICE}}]
            demand = {"type": "function", "function": {"name": "f"}}
            (call,) = (await say(api, "hello", tools=tools, tool_choice=demand)).tool_calls
            return [
                json.loads(said.content),
                json.loads(call.function.arguments),
                call.function.name,
            ]

    top = run(program, TokenChat(LocalEngine(tiny_models.tiny_model()), CODEC))
    said, arguments, name = json.loads(top.answer)
    assert {said["pick"], arguments["pick"], name} <= {"a", "b", "f"}
    assert all(len(turn.masks) == len(turn.sampled_ids) for turn in top.turns)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n": 2}, "n: "),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages.0.content",
        ),
        ({"tool_choice": "required"}, "not in tools"),
        ({"input": "hi", "previous_response_id": "r"}, "previous_response_id needs a store"),
        ({"input": "hi", "tools": [{"type": "web_search"}]}, "tools.0.type"),
        ({"input": [3]}, "not in the form of the Responses API"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(options, named):
    async def program(task, rollout):
        async with client(rollout) as api:
            if "input" in options:
                await api.responses.create(model="m", **options)
            chat = {"messages": [{"role": "user", "content": "hi"}]}
            await api.chat.completions.create(model="m", **chat | options)

    top = run(program)
    assert "Error code: 400" in top.error
    assert named in top.error
