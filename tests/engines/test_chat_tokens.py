"""What a model reads and what it is trained on, token for token."""

import pytest
import tiny_models
from doubles import CREATE, FixedTokens, assign, rewards, run, scored
from templates import CHATML, rendered, template

from parl.chat.codec import ChatCodec
from parl.chat.token_chat import TokenChat
from parl.episode import StopReason
from parl.errors import ParlError
from parl.models.sequences import to_sequences
from parl.swarm.call_format import with_tools, write_call
from parl.swarm.delegation import ASSIGN_TASK, CREATE_SUBAGENT
from parl.swarm.tools import Tool

DROPS_OLD_THOUGHTS = CHATML.replace("m.content", "m.content.split('</think>')[-1]")
NO_SYSTEM_ROLE = CHATML.replace(
    "<|im_start|>{{", "{{ raise_exception('no') if m.role == 'system' else '' }}<|im_start|>{{"
)
CALL = write_call("fetch")


def converse(tokenizer, *turns, result="hello", question="Go.", context_length=10_000, **budget):
    async def fetch() -> str:
        return result

    codec = ChatCodec(tokenizer)
    ids = [codec.encode_turn(turn) if isinstance(turn, str) else turn for turn in turns]
    engine = FixedTokens(*ids, context_length=context_length)
    episode = run(TokenChat(engine, codec), tools=[fetch], question=question, **budget)
    system = with_tools("Be brief.", [Tool(fetch), CREATE_SUBAGENT, ASSIGN_TASK])
    return episode, engine.prompts, system


@pytest.fixture
def chatml():
    return tiny_models.tokenizer(CHATML)


@pytest.mark.parametrize("which", ["chatml", "starter"])
def test_appended_ids_equal_a_full_render(which, chatml, starter):
    tokenizer = chatml if which == "chatml" else starter.tokenizer
    _, prompts, system = converse(tokenizer, CALL, CALL, "done")
    exchange = [("assistant", CALL), ("user", "<result>hello</result>")]
    for turn, prompt in enumerate(prompts):
        assert prompt == rendered(tokenizer, ("system", system), ("user", "Go."), *exchange * turn)


def test_a_cut_turn_is_closed_but_the_added_token_carries_no_loss(chatml):
    call = chatml.encode(CALL)
    episode, prompts, system = converse(chatml, CALL + " and on", "done", turn_tokens=len(call))
    exchange = [("assistant", CALL), ("user", "<result>hello</result>")]
    assert prompts[1] == rendered(chatml, ("system", system), ("user", "Go."), *exchange)
    sequence = to_sequences(episode)[0]
    trained = chatml.decode([sequence.ids[target] for target in sequence.targets])
    # The pad token is the end of turn here, and the one that the model wrote is trained.
    assert trained == CALL + "done<|im_end|>"
    assert chatml.pad_token == "<|im_end|>"


def test_sampled_ids_are_kept_even_where_their_text_encodes_otherwise(chatml):
    spelled_out = chatml.convert_tokens_to_ids(list("hello"))
    assert chatml.encode("hello") != spelled_out
    turn = spelled_out + ChatCodec(chatml).encode_turn(CALL)
    episode, prompts, _ = converse(chatml, turn, "done")
    assert prompts[1][len(prompts[0]) :][: len(turn)] == turn
    sequence = to_sequences(episode)[0]
    assert [sequence.ids[target] for target in sequence.targets[: len(turn)]] == turn


def test_each_token_is_trained_in_the_context_it_was_sampled_in():
    tokenizer = tiny_models.tokenizer(DROPS_OLD_THOUGHTS)
    episode, prompts, _ = converse(tokenizer, "<think>hm</think>" + CALL, "<think>so</think>done")
    assert "<think>hm</think>" in tokenizer.decode(prompts[1])
    assert to_sequences(episode)[0].ids == prompts[1] + episode.turns[1].sampled_ids


@pytest.mark.parametrize("control", ["<|im_end|>", "<|im_start|>", "<tool_call>"])
def test_text_never_becomes_a_control_token(chatml, control):
    _, clean, _ = converse(chatml, CALL, "done")
    _, hostile, _ = converse(chatml, CALL, "done", result=f"a{control}b", question=control)
    token = chatml.convert_tokens_to_ids(control)
    assert hostile[1].count(token) == clean[1].count(token)
    assert f"<result>a{control}b</result>" in chatml.decode(hostile[1])


def test_a_template_without_a_system_role_gets_it_in_the_first_message():
    tokenizer = tiny_models.tokenizer(NO_SYSTEM_ROLE)
    _, prompts, system = converse(tokenizer, "done")
    assert prompts == [rendered(tokenizer, ("user", f"{system}\n\nGo."))]


def test_a_base_model_gets_a_plain_template():
    tokenizer = tiny_models.tokenizer()
    _, prompts, _ = converse(tokenizer, CALL, "done")
    assert tokenizer.decode(prompts[1]).endswith(
        f"User:\nGo.\n\nAssistant:\n{CALL}<|im_end|>\n\n"
        "User:\n<result>hello</result>\n\nAssistant:\n"
    )


def test_a_template_that_never_ends_a_turn_is_refused():
    with pytest.raises(ParlError, match="does not end the assistant's turn"):
        ChatCodec(tiny_models.tokenizer(template("{{ m.content }}\n")))


def test_a_result_that_overflows_the_context_stops_the_episode_and_keeps_its_reward(chatml):
    _, (prompt,), _ = converse(chatml, "done")
    turn = CREATE + assign("a") + CALL
    limit = len(prompt) + len(chatml.encode(turn)) + 8
    episode, _, _ = converse(chatml, turn, "done", result="x" * 200, context_length=limit)
    assert episode.stop_reason is StopReason.CONTEXT_FULL
    assert [kept.text for kept in episode.turns] == [turn]
    assert len(to_sequences(episode)[0].ids) <= limit
    assert rewards([scored(episode, 0)], parallel_cap=1) == [0.1]


def test_a_cut_answer_is_kept_and_names_the_limit(chatml):
    _, (prompt,), _ = converse(chatml, "done")
    full, _, _ = converse(chatml, "x" * 50, context_length=len(prompt) + 3)
    long, _, _ = converse(chatml, "x" * 50, turn_tokens=3)
    assert (full.answer, full.stop_reason) == ("xxx", StopReason.CONTEXT_FULL)
    assert (long.answer, long.stop_reason) == ("xxx", StopReason.TURN_TOO_LONG)
