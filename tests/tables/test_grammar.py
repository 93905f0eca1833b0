"""What the grammar of an orchestrator's turn admits, and decoding and learning under it."""

import asyncio
import re
from random import Random

import pytest
import templates
import torch
from tiny_models import tiny_model, tokenizer
from tokenizers import normalizers

from parl.chat.codec import ChatCodec
from parl.chat.token_chat import TokenChat
from parl.episode import Episode, Transcript
from parl.inference.engine import LocalEngine
from parl.method.loss import LossSettings
from parl.models.sequences import to_sequences
from parl.swarm.call_format import write_call
from parl.swarm.engine import Sampling
from parl.tables.grammar import turn_grammar
from parl.tables.plan import THROUGH, Plan
from parl.tasks.requests import draw_request
from parl.train.learners import ClippedPolicyGradient, adamw

LLAMA = tiny_model()
QUESTION = 'Lead time under 12 for each supplier:\nAcme Inc., "Bé" \\ {Co}, <call>\n東京商事'
GRAMMAR = turn_grammar(QUESTION)


def allowed(mask):
    return [id for id in range(8 * len(mask)) if mask[id // 8] >> id % 8 & 1]


def admits(grammar, text, codec=LLAMA.codec):
    guide = codec.guide(grammar)
    for token in codec.encode_turn(text):
        if not guide.mask[token // 8] >> token % 8 & 1:
            return False
        guide.advance(token)
    return True


def call(rows="all", column=None, **more):
    plan = Plan(rows=rows, columns=[{"name": "Lead time"} | (column or {})], **more)
    return write_call("fill_table", **plan.model_dump(exclude_defaults=True))


def sample(model, grammars, temperature=1.0, max_tokens=3000, **options):
    chat = TokenChat(LocalEngine(model, **options), model.codec)

    async def one(seed, grammar):
        transcript = Transcript("o", "", QUESTION)
        sampling = Sampling(max_tokens, temperature, seed, grammar=grammar)
        transcript.turns.append(await chat.next_turn(transcript, [], sampling))
        transcript.turns[0].trainable = True
        return transcript

    async def together():
        return await asyncio.gather(*map(one, range(len(grammars)), grammars))

    return asyncio.run(together())


EVERY_FIELD = {
    "type": "yes/no",
    "question": 'Is {item} "<call>" \\ é?',
    "query": "days",
    "where": {"under": "12", "is not": "any"},
    "sort": "descending",
}


@pytest.mark.parametrize(
    "text",
    [
        write_call("decline"),
        write_call("fill_table", rows="previous", columns=[], answer="count"),
        call(["Acme Inc.", '"Bé" \\ {Co}', "<call>", "東京"]),
        call([f"Acme Inc.{THROUGH}東京商事"]),
        call("all", EVERY_FIELD, key="supplier", via="Acme", limit=30, answer="value"),
    ],
)
def test_it_admits_what_write_call_writes(text):
    assert admits(GRAMMAR, text)


@pytest.mark.parametrize(
    "text",
    [
        *(call([row]) for row in ["", "Acm", "cme", "acme", " Acme", "Acme ", "Zeta", "time 12"]),
        call(["supplier:\nAcme"]),
        call([]),
        call(column={"where": {"over": "13"}}),
        call(column={"worker": "Acme"}),
        call(column={"question": "a" * 201}),
        call(answer="later"),
        call() + call(),
        "Hello",
    ],
)
def test_it_admits_nothing_else(text):
    assert not admits(GRAMMAR, text)


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_it_admits_the_plan_of_every_drawn_request(split):
    rng = Random(0)
    for request in (draw_request(rng, split) for _ in range(150)):
        if request.plan:
            text = write_call("fill_table", **request.plan.model_dump(exclude_defaults=True))
            assert admits(turn_grammar(request.text), text), request


def test_a_long_question_allows_many_rows_and_fifty_columns():
    names = [f"Firm {number}" for number in range(5000)]
    grammar = turn_grammar("\n".join(["Lead time", *names]))
    assert admits(grammar, call(names[::25]))
    for count in (50, 51):
        text = write_call("fill_table", rows="all", columns=[{"name": "time"}] * count)
        assert admits(grammar, text) == (count == 50)


@pytest.mark.parametrize("question", ["", " \n", "\ud800\0", "<|im_end|>", "<tool_call>"])
def test_any_question_has_a_grammar(question):
    for transcript in sample(LLAMA, [turn_grammar(question)] * 4):
        assert not transcript.calls[0].failed


def test_a_tokenizer_that_normalises_can_still_copy():
    text = tokenizer()
    text.backend_tokenizer.normalizer = normalizers.NFC()
    guide, ids = ChatCodec(text).guide(turn_grammar("Cafe\u0301teria")), []
    while 0 not in (choices := allowed(guide.mask)):
        wanted = '<call>fill_table {"key": "Cafe\u0301teria", "rows": "all", "columns": []}</call>'
        fitting = (it for it in choices if wanted.startswith(text.decode([*ids, it]).rstrip("�")))
        ids.append(next(fitting))
        guide.advance(ids[-1])
    assert text.decode(ids) == wanted


def test_a_random_model_writes_valid_plans_with_copied_names():
    calls = [it.calls for it in sample(LLAMA, [GRAMMAR] * 24)]
    assert {call.name for (call,) in calls} == {"decline", "fill_table"}
    for plan in (Plan(**call.arguments) for (call,) in calls if call.name == "fill_table"):
        rows = plan.rows if isinstance(plan.rows, list) else []
        names = [name for row in rows for name in row.split(THROUGH)]
        for name in [*names, *(job.name for job in plan.columns)]:
            assert name == name.strip() != ""
            assert any(name in line for line in QUESTION.splitlines())
            assert set(re.findall("[A-Za-z]+", name)) <= set(re.findall("[A-Za-z]+", QUESTION))


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_sampling_and_learning_both_use_the_masked_distribution(architecture):
    model = tiny_model(architecture)
    transcripts = sample(model, [GRAMMAR] * 5 + [None], temperature=0.7, max_tokens=90)
    for transcript in transcripts[:5]:
        (turn,) = transcript.turns
        ids = torch.tensor([turn.context_ids + turn.sampled_ids])
        rows = model.network(ids).logits[0, len(turn.context_ids) - 1 : -1].detach() / 0.7
        steps = zip(rows, turn.sampled_ids, turn.masks, strict=True)
        expected = [float(row[id] - row[allowed(mask)].logsumexp(0)) for row, id, mask in steps]
        assert turn.logprobs == pytest.approx(expected, abs=1e-4)

    loss, start = LossSettings(anchor=0.1), tiny_model(architecture)
    learner = ClippedPolicyGradient(model, adamw(model, 1e-3), 2048, loss, 0.7, start)
    metrics = learner.learn([to_sequences(it, 1.0)[0] for it in transcripts])
    assert metrics["logprob_gap"] < 1e-4
    assert metrics["divergence"] == pytest.approx(0, abs=1e-6)
    assert metrics["gradient_norm"] > 0
    assert "masks" not in Episode("t", "k", transcripts[0]).to_json()


def test_drafts_and_a_small_cache_change_no_token():
    ways = {"drafts": False}, {"max_sequences": 1}, {"cache_mb": 1}
    drawn = [[it.token_ids for it in sample(LLAMA, [GRAMMAR] * 6, 1, 300, **way)] for way in ways]
    assert drawn[0] == drawn[1] == drawn[2]


@pytest.mark.parametrize("max_tokens", [1, 5, 100])
def test_forced_tokens_take_no_pass(max_tokens):
    model, passes = tiny_model(), []
    model.network.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    grammar = 'start: "0123456789" ("x" | "y") "9876543210"'
    (turn,) = sample(model, [grammar], max_tokens=max_tokens)[0].turns
    assert turn.text.replace("y", "x") == "0123456789x9876543210"[:max_tokens]
    assert len(passes) == 1


def test_greedy_turns_are_shared_only_under_one_grammar():
    transcripts = sample(LLAMA, ['start: "a"', 'start: "b"'], temperature=0)
    assert [it.turns[0].text for it in transcripts] == ["a", "b"]


def test_a_model_with_a_call_format_of_its_own_ignores_it():
    model = tiny_model()
    model.codec = ChatCodec(tokenizer(templates.JSON_STYLE))
    assert not sample(model, [GRAMMAR], max_tokens=4)[0].turns[0].masks
