"""How many turns the cache holds, what is computed for them, and drafts."""

from itertools import cycle

import pytest
import torch
from test_local_engine import assert_as_uncached, random_ids, record_inputs
from tiny_models import complete_all, tiny_model, tokenizer

from parl.inference.blocks import blocks_for
from parl.inference.decoding import Request, draw_tokens
from parl.inference.drafting import PromptLookup, WordLookup
from parl.inference.engine import LocalEngine
from parl.inference.scheduler import Scheduler
from parl.swarm.engine import Sampling


def passes_of(scheduler, waiting):
    """Runs the turns to their end with no model: every token that is drawn is new."""
    passes, tokens = [], cycle(range(1000, 50_000))
    while work := scheduler.schedule(waiting):
        passes.append(work)
        for part in work:
            if part.is_ready:
                part.request.append(next(tokens), 0.0)
        scheduler.settle()
    return passes


def requests(prompts, max_tokens):
    return [Request(prompt, frozenset(), Sampling(max_tokens, 1.0, 0)) for prompt in prompts]


def test_identical_prompts_run_at_once_in_a_cache_too_small_for_their_copies():
    # 2 GiB at Qwen3-4B's 147,456 bytes a token. The 64 prompts have 32,000 tokens.
    scheduler = Scheduler(blocks_for((2 << 30) // 147_456), 128, 0)
    turns = requests([random_ids(500)] * 64, max_tokens=1024)
    passes = passes_of(scheduler, list(turns))
    assert len(passes[0]) == 64
    assert all(len(turn.token_ids) == 1024 for turn in turns)
    assert scheduler.blocks.available == scheduler.blocks.capacity


def test_a_long_prompt_is_computed_once_for_all_who_share_it():
    passes = passes_of(Scheduler(4000, 128, 0), requests([random_ids(6000)] * 8, max_tokens=1))
    # Each of the others computes only its last block, for its logits.
    assert sum(len(part.ids) for work in passes for part in work) == 6000 + 7 * 16


@pytest.mark.parametrize("drafts", [False, True])
def test_a_turn_that_gives_way_goes_on_as_if_it_had_not(drafts):
    model, prompts = tiny_model(), [random_ids(555, seed) for seed in range(7)]
    shapes = record_inputs(model)
    roomy = complete_all(LocalEngine(model, drafts=False), prompts, 60, stop_ids=frozenset())
    computed = sum(tokens for _, tokens in shapes)
    shapes.clear()
    tight = complete_all(
        LocalEngine(model, cache_mb=1, drafts=drafts), prompts, 60, stop_ids=frozenset()
    )
    assert sum(tokens for _, tokens in shapes) > computed
    assert [it.token_ids for it in tight] == [it.token_ids for it in roomy]
    assert_as_uncached(model, prompts, tight)


def test_a_draft_is_what_followed_the_longest_matching_ending():
    lookup = PromptLookup()
    assert lookup.draft([1, 2, 3, 4, 9, 2, 5, 6], 3) == []
    assert lookup.draft([1, 2, 3, 4, 9, 2, 5, 6, 2], 2) == [5, 6]
    assert lookup.draft([1, 2, 3, 4, 9, 2, 5, 6, 2, 1, 2], 3) == [3, 4, 9]


@pytest.mark.parametrize(
    ("written", "guess"),
    [
        ('["Peru", "Chad",', ' "Fiji"'),
        ('["Peru", "Chad", "Fi', 'ji", "N'),
        ('["Peru", "Chad", "Fiji", "New ', 'Zealand", "'),
        ("Peru | Chad | Fiji | ", "New Zealand | M"),
        ('["Peru", "', ""),  # one word does not show what stands between two
        ('["Peru", "Chad", "Oman', ""),
        ("", ""),
    ],
)
def test_a_list_is_followed_when_it_is_copied_with_other_marks(written, guess):
    text = tokenizer()
    prompt = text.encode("Is Chad big? Tabulate: Peru; Chad; Fiji; New Zealand; Mali.")
    draft = text.decode(WordLookup(text, prompt).draft(prompt + text.encode(written)))
    assert draft.startswith(guess) if guess else draft == ""


def test_tokens_are_taken_up_to_the_first_that_differs_from_the_draft():
    turns = [Request([], frozenset({3}), Sampling(9, 0.0, 0)) for _ in range(3)]
    likeliest = [1, 2, 0, 1, *[2], *[1, 3, 2]]
    draw_tokens(turns, torch.eye(4)[likeliest], [[1, 1, 0], [], [1, 3]])
    assert [turn.token_ids for turn in turns] == [[1, 2], [2], [1, 3]]


@pytest.mark.parametrize("temperature", [0, 0.05, 1])
@pytest.mark.parametrize("turns", [1, 3])
def test_drafts_change_neither_tokens_nor_log_probs(temperature, turns):
    model, prompts = tiny_model(), [random_ids(30, seed) for seed in range(turns)]
    # With attention silenced the model runs in circles, which drafts can follow.
    for layer in model.network.model.layers:
        layer.self_attn.o_proj.weight.data *= 0.02
    shapes = record_inputs(model)
    plain = complete_all(LocalEngine(model, drafts=False), prompts, 100, temperature)
    plain_passes = len(shapes)
    drafted = complete_all(LocalEngine(model), prompts, 100, temperature)
    assert temperature or len(shapes) - plain_passes < 0.7 * plain_passes
    assert [it.token_ids for it in drafted] == [it.token_ids for it in plain]
    for one, other in zip(drafted, plain, strict=True):
        assert one.logprobs == pytest.approx(other.logprobs, abs=1e-3)
