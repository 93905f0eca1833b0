"""The rival: many calls at once, waves and notes, and learning in a context that changes."""

import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import tiny_models
from doubles import FixedTokens, echo, results, says
from own_work import metrics_of, tiny_experiment, train_to_the_last
from servers import completion, in_turn, serving
from templates import CHATML, rendered

from parl.ask.answering import Answer
from parl.chat.codec import ChatCodec
from parl.chat.token_chat import TokenChat, encoded
from parl.config.context import RunContext, find_run
from parl.config.recipes import load_settings
from parl.episode import StopReason
from parl.models.sequences import to_sequences
from parl.rollout.assembly import assemble, single_of
from parl.rollout.family import family_of
from parl.swarm.call_format import with_tools, write_call
from parl.swarm.tools import Tool
from parl.tasks.family import TaskFamily
from parl.train.sft.examples import scripted_dataset

EACH = write_call("call_each", tool="echo", arguments={"text": "<{item}>"}, items=list("abcde"))


def note(text):
    return write_call("keep_note", text=text)


def single(engine, *overrides):
    settings = load_settings(None, ["single.notes=on", "single.wave=2", *overrides])
    family = TaskFamily("Be brief.", [Tool(echo)], [Tool(echo)], None, None, None, calls_per_turn=1)
    return single_of(settings, assemble(settings, family, engine, trainable=True))


def test_all_calls_run_at_once_and_are_read_in_waves():
    turns = EACH, note("A B"), note("C D"), "{{notes}}\nE\n{{results}}"
    top = asyncio.run(single(says(*turns)).run("Go."))
    assert results(top) == [
        "## a\n<a>\n## b\n<b>\n3 more wait for keep_note",
        "## c\n<c>\n## d\n<d>\n1 more wait for keep_note",
        "## e\n<e>",
    ]
    assert top.answer == "A B\nC D\nE\na | <a>\nb | <b>\nc | <c>\nd | <d>\ne | <e>"
    assert top.modelled_seconds == pytest.approx(4 * 0.2 + 1)


def test_it_is_not_held_to_a_call_a_turn_and_cannot_delegate():
    calls = write_call("echo", text="a") + write_call("echo", text="b") + write_call("assign_task")
    fan = write_call("call_each", tool="keep_note", arguments={"text": "{item}"}, items=["a"])
    top = asyncio.run(single(says(calls + fan, "done")).run("Go."))
    assert results(top) == [
        "a",
        "b",
        "error: no tool is named 'assign_task'",
        "error: tool must be one of: echo",
    ]


def test_stopped_early_it_has_its_notes():
    rival = single(says(EACH, note("a | A\nb | B"), note("c | C"), "{{notes}}"))
    cut = replace(rival, budget=rival.budget.model_copy(update={"critical_steps": 2}))
    answer = Answer.of(asyncio.run(cut.run("Go.")))
    assert (answer.text, answer.missing) == ("a | A\nb | B", ("c", "d", "e"))


@pytest.mark.parametrize("kept_turns", [0, 1])
def test_each_turn_is_learned_in_the_context_that_it_was_sampled_in(kept_turns):
    tokenizer = tiny_models.tokenizer(CHATML)
    codec, texts = ChatCodec(tokenizer), [EACH, note("A B"), note("C D"), "{{notes}}"]
    sampled = list(map(codec.encode_turn, texts))
    engine = FixedTokens(*sampled)
    rival = single(TokenChat(engine, codec), f"single.kept_turns={kept_turns}")
    top = asyncio.run(rival.run("Go."))

    def exchange(text, result):
        return [("assistant", text), ("user", f"<result>{result}</result>")]

    opening = [("system", with_tools("Be brief.", rival.tools)), ("user", "Go.")]
    dropped = [] if kept_turns else [*exchange(EACH, "(dropped)"), *exchange(texts[1], "(dropped)")]
    last = exchange(texts[2], "## e\n<e>")
    assert engine.prompts[3] == rendered(tokenizer, *opening, *dropped, *last)

    sequences = to_sequences(top)
    learned = [(s.ids[:at], s.ids[at]) for s in sequences for at in s.targets]
    drawn = [
        (prompt + ids[:at], ids[at])
        for prompt, ids in zip(engine.prompts, sampled, strict=True)
        for at in range(len(ids))
    ]
    assert (len(sequences), learned) == (3, drawn)
    assert [turn.input_tokens for turn in top.turns] == list(map(len, engine.prompts))
    as_taught = to_sequences(encoded(top, rival.tools, codec))
    assert [s.ids for s in as_taught] == [s.ids for s in sequences]


def test_a_full_context_loses_old_results_and_not_the_episode():
    codec, call = ChatCodec(tiny_models.tokenizer(CHATML)), write_call("echo", text="x" * 300)
    ids = [codec.encode_turn(text) for text in (*[call] * 6, "done")]
    rival = single(TokenChat(FixedTokens(*ids, context_length=2000), codec), "single.notes=off")
    top = asyncio.run(rival.run("Go."))
    assert (top.answer, max(turn.input_tokens for turn in top.turns) < 2000) == ("done", True)
    tiny = single(TokenChat(FixedTokens(*ids, context_length=800), codec), "single.notes=off")
    assert asyncio.run(tiny.run("Go.")).stop_reason is StopReason.CONTEXT_FULL


def test_a_wave_that_does_not_fit_is_halved():
    codec, text = ChatCodec(tiny_models.tokenizer(CHATML)), "x" * 500 + "{item}"
    fan = write_call("call_each", tool="echo", arguments={"text": text}, items=list("abcd"))
    ids = [codec.encode_turn(turn) for turn in (fan, note("two"), "done")]
    engine = TokenChat(FixedTokens(*ids, context_length=2800), codec)
    top = asyncio.run(single(engine, "single.wave=4", "single.kept_turns=1").run("Go."))
    assert [re.findall("## (.)", result) for result in results(top)] == [["a", "b"], ["c", "d"]]
    assert top.answer == "done"


def test_its_own_script_teaches_it_with_the_sub_agents_tools(tmp_path):
    (tmp_path / "own.py").write_text(
        "import parl\ndef fetch():\n    return 'x'\n"
        "def alone(task, rng):\n    yield (yield parl.write_call('fetch'))[0]\n"
    )
    names = {"tools.subagent": "fetch", "tasks.single_demonstration": "alone"}
    settings = load_settings("geo", {k: f"{tmp_path}/own.py:{v}" for k, v in names.items()})
    examples = scripted_dataset(family_of(RunContext(settings)), settings)(Random(0), 10, 0)
    own = [example for example in examples if example.transcript.answer == "x"]
    assert 0 < len(own) < 10
    assert [tool.name for tool in own[0].tools] == ["lookup", "fetch"]


def test_an_endpoint_is_sent_the_context_without_dropped_results(parl):
    Path("tools.py").write_text("def echo(text: str):\n    return text\n")
    replies = [completion(None, ("echo", {"text": "secret"}))]
    replies += [completion(None, ("keep_note", {"text": "noted"})), completion("{{notes}}")]
    with serving(in_turn(*replies)) as server:
        settings = "--set=tools.shared=tools.py:echo", "--set=train.policy=single"
        _, out, _ = parl("run", "Go.", "--endpoint", server.url, "--model", "m", *settings)
    body = server.seen[-1][2]
    assert [tool["function"]["name"] for tool in body["tools"]] == [
        "echo",
        "call_each",
        "keep_note",
    ]
    assert [m["content"] for m in body["messages"] if m["role"] == "tool"] == ["(dropped)", "kept"]
    assert out == "noted\n"


def test_one_run_trains_both_from_one_start_and_evaluates_each_with_its_own(parl, tiny_folder):
    settings = {"train.policy": "both", "model.lora_rank": 2, "eval.tasks": 1}
    train_to_the_last(tiny_experiment("run", tiny_folder, settings))
    own, rivals = metrics_of(Path("run")), metrics_of(Path("run/single"))
    assert len(own) == len(rivals) == 2
    assert all(line["trained_tokens"] and line["logprob_gap"] < 1e-4 for line in rivals)
    assert find_run("run").single_checkpoint == find_run("run/single").checkpoint

    def scores(run, *policies):
        named = "--set=tasks.train=", "--tasks=test.jsonl", *(f"--policy={p}" for p in policies)
        summary = json.loads(parl("eval", run, "--json", *named)[1])
        return {name: kinds["all"]["score"] for name, kinds in summary["policies"].items()}

    Path("test.jsonl").write_text('{"question": "Double A70 please", "answer": 140}')
    both = scores("run", "single", "serial", "trained")
    assert list(both) == ["trained", "single", "serial"]
    assert both["single"] == scores("run/single", "single")["single"] != both["serial"]
    assert (
        "there is no policy trained"
        in parl("eval", "run/single", "--tasks=test.jsonl", "--policy=trained")[2]
    )
