"""Learning from what the sampler kept, against transformers' and peft's own gradients."""

from random import Random

import pytest
import torch
from test_fused_llama import LARGE, episodes, gradient_error, policy, saved_model
from tiny_models import complete_all

from parl.inference.engine import LocalEngine
from parl.method.loss import LossSettings
from parl.models import tape
from parl.models.cpu import can_pack
from parl.models.fused_llama import FusedLlama
from parl.models.packing import grow_trees
from parl.models.sequences import TokenSequence
from parl.train.learners import ClippedPolicyGradient, adamw

# In the small model: three states of 32, and two layers' products of 64, 32 and 96, in float32.
STATE_BYTES, PRODUCT_BYTES = 3 * 32 * 4, 2 * 192 * 4


def sampled(model, **engine):
    """Two turns each, of episodes whose prompts begin alike."""
    model.keeps_tape, rng = True, Random(0)
    engine, prompts = LocalEngine(model, **engine), [each.ids for each in episodes(rng)]
    for _ in range(2):
        turns = complete_all(engine, prompts)
        sequences = [
            TokenSequence(
                prompt + turn.token_ids,
                list(range(len(prompt), len(prompt + turn.token_ids))),
                turn.logprobs,
                rng.uniform(-1, 1),
            )
            for prompt, turn in zip(prompts, turns, strict=True)
        ]
        prompts = [[*each.ids, 7, 8, 9] for each in sequences]
    return sequences


@pytest.fixture
def forward_passes(monkeypatch):
    """Of the learner, through all the layers."""
    passes, plain = [], FusedLlama.__call__

    def counting(self, *arguments):
        passes.extend([1] * torch.is_grad_enabled())
        return plain(self, *arguments)

    monkeypatch.setattr(FusedLlama, "__call__", counting)
    return passes


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("llama", {}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"}),
        ("llama", LARGE | {"dtype": torch.bfloat16, "tie_word_embeddings": True}),
        ("qwen2", {}),
        ("qwen3", {}),
    ],
)
def test_gradients_are_the_plain_ones_without_a_forward_pass(
    tmp_path, architecture, changes, forward_passes
):
    model = policy(saved_model(tmp_path, architecture, **changes))
    assert gradient_error(model, sampled(model)) < 1e-4
    assert not forward_passes


@pytest.mark.parametrize("tokens", [0, 1, 40, 150])
def test_products_that_had_no_room_are_computed(tmp_path, monkeypatch, tokens, forward_passes):
    monkeypatch.setattr(tape, "_PRODUCT_BYTES", tokens * PRODUCT_BYTES)
    model = policy(saved_model(tmp_path))
    assert gradient_error(model, sampled(model)) < 1e-4
    assert not forward_passes


@pytest.mark.parametrize("tokens", [0, 150])
def test_past_the_end_of_the_tape_the_learner_computes(
    tmp_path, monkeypatch, tokens, forward_passes
):
    monkeypatch.setattr(tape, "_STATE_BYTES", tokens * STATE_BYTES)
    model = policy(saved_model(tmp_path))
    assert gradient_error(model, sampled(model)) < 1e-4
    assert forward_passes


def test_a_cache_that_reuses_its_slots_mixes_no_tokens_up(tmp_path, monkeypatch, forward_passes):
    monkeypatch.setattr("parl.inference.engine._room_for_cache", lambda device: 1)
    model = policy(saved_model(tmp_path), context_length=160)
    assert gradient_error(model, sampled(model, cache_mb=0)) < 1e-4
    assert not forward_passes


def test_only_the_layers_that_learn_are_visited(tmp_path):
    model = policy(saved_model(tmp_path))
    model.train_only_top(0.5)
    assert gradient_error(model, sampled(model)) < 1e-4


def test_tokens_that_it_never_sampled_and_newer_weights_are_computed(tmp_path):
    model = policy(saved_model(tmp_path))
    sequences = sampled(model)
    assert gradient_error(model, sequences + episodes(Random(5))) < 1e-4
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data *= 2
    model.version += 1
    assert gradient_error(model, sequences) < 1e-4


@pytest.mark.skipif(not can_pack(torch.ones(1, dtype=torch.bfloat16)), reason="needs x86")
def test_products_in_16_bits_hardly_change_the_gradient(tmp_path, monkeypatch):
    monkeypatch.setattr("parl.models.loading.is_quick_at_bfloat16", lambda: False)
    model = policy(saved_model(tmp_path, **LARGE, dtype=torch.bfloat16), dtype="auto")
    assert 1e-5 < gradient_error(model, sampled(model)) < 3e-3


@pytest.mark.skipif(not can_pack(torch.ones(1, dtype=torch.bfloat16)), reason="needs x86")
def test_in_bfloat16_the_gradient_is_as_near_as_without_a_tape(tmp_path, monkeypatch):
    name = saved_model(tmp_path, **LARGE, dtype=torch.bfloat16)
    monkeypatch.setattr("parl.models.loading.is_quick_at_bfloat16", lambda: True)
    model, exact = policy(name, dtype="auto"), policy(name)
    sequences = sampled(model)
    error, model.tape = gradient_error(model, sequences, exact), None
    assert error < 1.5 * gradient_error(model, sequences, exact) < 0.15


def test_the_learner_turns_it_on_and_lets_it_go_with_the_old_weights(tmp_path, forward_passes):
    model = policy(saved_model(tmp_path))
    learner = ClippedPolicyGradient(model, adamw(model, 1e-3), 4096, LossSettings(), 1.0)
    assert model.keeps_tape
    assert learner.learn(sampled(model))["logprob_gap"] < 1e-4
    assert not forward_passes
    assert model.tape is None


def test_greedy_turns_take_no_room(tmp_path):
    model = policy(saved_model(tmp_path))
    model.keeps_tape, trees = True, grow_trees([TokenSequence([5, 6, 7], [2], None, 1.0)], 9, True)
    complete_all(LocalEngine(model), [[5, 6, 7]], temperature=0)
    assert model.tape.rows_of(trees) is None
    complete_all(LocalEngine(model), [[5, 6, 7]], temperature=1)
    assert model.tape.rows_of(trees) == [0, 1]
