import asyncio
import math
from collections import Counter
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import ARCHITECTURES, complete_all, plain_logprobs, tiny_model

from parl.errors import Outage
from parl.inference.decoding import Request, draw_tokens
from parl.inference.engine import LocalEngine
from parl.swarm.engine import Sampling

LLAMA = tiny_model()


def random_ids(length, seed=0):
    rng = Random(seed)
    return [rng.randrange(2, 250) for _ in range(length)]


def assert_as_uncached(model, prompts, completions, temperature=1.0):
    for prompt, completion in zip(prompts, completions, strict=True):
        expected = plain_logprobs(model, prompt, completion.token_ids, temperature)
        assert completion.logprobs == pytest.approx(expected, abs=1e-4)


def record_inputs(model):
    shapes = []
    embedding = model.network.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, args: shapes.append(args[0].shape))
    return shapes


@pytest.mark.parametrize(
    ("architecture", "attention"), [*((name, None) for name in ARCHITECTURES), ("llama", "eager")]
)
def test_log_probs_agree_with_a_plain_forward_pass(architecture, attention):
    model = tiny_model(architecture, attention)
    shared = random_ids(40)
    prompts = [shared, shared, shared + random_ids(30, 1), random_ids(3, 2), random_ids(17, 3)]
    engine = LocalEngine(model, max_sequences=4)
    first = complete_all(engine, prompts, temperature=0.6)
    assert_as_uncached(model, prompts, first, 0.6)
    prompts = [p + c.token_ids + [5, 6] for p, c in zip(prompts, first, strict=True)]
    assert_as_uncached(model, prompts, complete_all(engine, prompts, temperature=0.6), 0.6)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.randoms(use_true_random=False), st.integers(1, 12))
def test_agents_that_come_and_go_under_a_full_cache_get_uncached_log_probs(rng, max_sequences):
    engine = LocalEngine(LLAMA, max_sequences, cache_mb=1)  # 4,096 tokens
    stems = [random_ids(rng.randint(1, 500), seed) for seed in range(6)]
    checked = []

    async def agent(number):
        prompt = rng.choice(stems)[: rng.randint(1, 500)]
        for turn in range(rng.randint(1, 3)):
            sampling = Sampling(rng.randint(1, 20), 1.0, 10 * number + turn)
            completion = await engine.complete(prompt, frozenset({0}), sampling)
            checked.append((prompt, completion))
            prompt = prompt + completion.token_ids + random_ids(rng.randint(0, 200), number)

    async def everyone():
        await asyncio.gather(*map(agent, range(24)))

    asyncio.run(everyone())
    assert_as_uncached(LLAMA, *zip(*checked, strict=True))


def test_a_prompt_longer_than_one_prefill():
    prompts = [random_ids(2500)] * 2
    assert_as_uncached(LLAMA, prompts, complete_all(LocalEngine(LLAMA), prompts, max_tokens=3))


def test_a_group_is_one_batch_and_reads_its_prompt_once():
    model = tiny_model()
    shapes = record_inputs(model)
    complete_all(LocalEngine(model, drafts=False), [random_ids(161)] * 8, max_tokens=5)
    passes = shapes
    assert passes == [(1, 161 + 7)] + [(1, 8)] * 4


def test_identical_greedy_calls_are_computed_once():
    model = tiny_model()
    engine, prompt = LocalEngine(model, drafts=False), random_ids(20)
    shapes = record_inputs(model)
    completions = complete_all(engine, [prompt] * 8, max_tokens=3, temperature=0)
    completions += complete_all(engine, [prompt], max_tokens=3, temperature=0)
    assert shapes == [(1, 20), (1, 1), (1, 1)]
    assert_as_uncached(model, [prompt] * 9, completions)
    assert len(complete_all(engine, [prompt], max_tokens=2, temperature=0)[0].token_ids) == 2


def test_a_short_turn_does_not_wait_for_a_long_one():
    engine, finished = LocalEngine(LLAMA), []

    async def agent(name, *turn_lengths):
        for length in turn_lengths:
            await engine.complete(random_ids(length), frozenset(), Sampling(length, 1.0, 0))
            finished.append(name)

    async def both():
        await asyncio.gather(agent("long", 60), agent("short", 3, 4, 5))

    asyncio.run(both())
    assert finished == ["short"] * 3 + ["long"]


def test_a_later_turn_computes_only_what_is_new():
    model = tiny_model()
    engine, prompt = LocalEngine(model), random_ids(160)
    (first,) = complete_all(engine, [prompt], max_tokens=1)
    shapes = record_inputs(model)
    complete_all(engine, [[*prompt, *first.token_ids, 5, 6]], max_tokens=1)
    assert shapes == [(1, 3)]


@pytest.mark.parametrize("temperature", [0, 1])
def test_the_cache_does_not_outlive_its_weights(temperature):
    model = tiny_model()
    engine, prompts = LocalEngine(model), [random_ids(100)]
    (before,) = complete_all(engine, prompts, temperature=temperature)
    model.set_weights(tiny_model(seed=1).get_weights())
    (after,) = complete_all(engine, prompts, temperature=temperature)
    assert after.weights_version == before.weights_version + 1
    assert_as_uncached(model, prompts, [after])


def test_a_sample_depends_on_its_seed_and_not_on_its_batch():
    prompt = random_ids(20)
    together = complete_all(LocalEngine(LLAMA), [prompt] * 6)
    (alone,) = complete_all(LocalEngine(LLAMA), [prompt], seeds=[4])
    assert alone.token_ids == together[4].token_ids
    assert len({tuple(completion.token_ids) for completion in together}) == 6


def test_tokens_are_drawn_at_their_tempered_probabilities():
    requests = [Request([], frozenset(), Sampling(1, 0.5, seed)) for seed in range(4000)]
    requests.append(Request([], frozenset(), Sampling(1, 0.0, 0)))
    draw_tokens(requests, torch.tensor([0.0, 1.0, 0.0, 2.0]).log().expand(len(requests), -1))
    counts = Counter(request.token_ids[0] for request in requests)
    assert set(counts) == {1, 3}
    assert counts[1] / 4000 == pytest.approx(1 / (1 + 2**2), abs=0.02)
    assert (requests[-1].token_ids, requests[-1].logprobs) == (
        [3],
        [pytest.approx(math.log(2 / 3))],
    )


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_a_cancelled_turn_leaves_the_others_right_and_nothing_running(architecture, temperature):
    model = tiny_model(architecture)
    engine, prompts = LocalEngine(model), [random_ids(20, seed) for seed in (0, 1, 0)]

    async def cancel_the_first():
        first, *others = [
            asyncio.create_task(engine.complete(prompt, frozenset(), Sampling(12, temperature, 0)))
            for prompt in prompts
        ]
        for _ in range(5):
            await asyncio.sleep(0)
        first.cancel()
        completions = await asyncio.gather(*others)
        await asyncio.sleep(0)
        return completions, len(asyncio.all_tasks())

    completions, tasks = asyncio.run(cancel_the_first())
    assert tasks == 1
    assert_as_uncached(model, prompts[1:], completions)


def test_a_broken_model_is_an_outage_and_not_a_bad_answer():
    model = tiny_model()
    model.network.lm_head.weight.data[3] = math.nan
    with pytest.raises(Outage, match="logits are not finite"):
        complete_all(LocalEngine(model), [[5, 6]])


def together(engine, requests):
    async def all_of_them():
        turns = (engine.complete(prompt, frozenset({0}), own) for prompt, own in requests)
        return await asyncio.gather(*turns, return_exceptions=True)

    return asyncio.run(all_of_them())


@pytest.mark.parametrize("temperature", [1e-39, 1e-45, 1e-300])
def test_a_temperature_near_zero_is_greedy_and_spares_its_batch(temperature):
    prompt = random_ids(9)
    requests = [(prompt, Sampling(6, temperature, 0)), (prompt, Sampling(6, 1.0, 1))]
    cold, usual = together(LocalEngine(LLAMA), requests)
    (greedy,) = complete_all(LocalEngine(LLAMA), [prompt], 6, temperature=0)
    assert cold.token_ids == greedy.token_ids
    assert_as_uncached(LLAMA, [prompt], [usual])


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
@pytest.mark.parametrize("bad", [([5, 10**6], 1.0), ([5, 6], math.nan)], ids=["id", "NaN"])
def test_a_turn_that_breaks_its_batch_fails_alone(architecture, bad):
    model, prompts = tiny_model(architecture), [random_ids(5 + n, n) for n in range(7)]
    alone = complete_all(LocalEngine(model), prompts)
    requests = [(prompt, Sampling(8, 1.0, seed)) for seed, prompt in enumerate(prompts)]
    requests.insert(3, (bad[0], Sampling(8, bad[1], 0)))
    completions = together(LocalEngine(model), requests)
    assert isinstance(completions.pop(3), Outage)
    assert [own.token_ids for own in completions] == [own.token_ids for own in alone]
