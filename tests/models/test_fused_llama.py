"""The fused layers, against transformers' and peft's own on the same weights."""

from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LNTuningConfig, LoraConfig, PeftModel, get_peft_model
from tiny_models import complete_all, plain_logprobs, tiny_model, tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

from parl.config.agents import ModelSettings
from parl.inference.engine import LocalEngine
from parl.models import loading, staging
from parl.models.cpu import can_pack
from parl.models.loading import Loader
from parl.models.packing import grow_trees
from parl.models.sequences import TokenSequence
from parl.train.gradients import backpropagate

SMALL = {"hidden_size": 32, "intermediate_size": 48, "head_dim": 8}
# Large enough for some layers to be packed, and small enough for others not to be.
LARGE = {"hidden_size": 320, "intermediate_size": 400, "head_dim": 80}
SCALED_ROPE = {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e4}}


def saved_model(folder, architecture="llama", dtype=torch.float32, **changes):
    """No weight is left at 0 or 1, where a mistake would not show."""
    shape = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(architecture, vocab_size=320, **shape | SMALL | changes)
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(config)
    for weight in network.parameters():
        weight.data += torch.randn_like(weight) * (0.2 if weight.dim() == 1 else 0.05)
    network.to(dtype).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def policy(name, dtype="float32", **more):
    settings = ModelSettings(device="cpu", dtype=dtype, lora_rank=4, **more)
    model = Loader(settings).policy(name, seed=0)
    torch.manual_seed(1)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.03 * torch.randn_like(weight)
    return model


def episodes(rng, count=6, prompt=30, longest=40):
    """They part at many depths, and some not at all."""
    made = [[rng.randrange(2, 300) for _ in range(prompt)]]
    for _ in range(count):
        stem = rng.choice(made)
        own = [rng.randrange(2, 300) for _ in range(rng.randint(1, longest))]
        made.append(stem[: rng.randint(prompt - 5, len(stem))] + own)
    return [
        TokenSequence(ids, list(range(prompt - 9, len(ids))), None, rng.uniform(-1, 1))
        for ids in made[1:]
    ]


def gradient_of(model):
    gradient = torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad])
    model.zero_grad()
    return gradient


def gradient_error(model, sequences, reference=None):
    """The reference reads one sequence at a time, through the network's own modules."""
    backpropagate(model, sequences, lambda it: (it.logprobs * it.advantages).sum(), 4096)
    ours, reference = gradient_of(model), reference or model
    for each in sequences:
        logprobs = reference.network(input_ids=torch.tensor([each.ids])).logits[0].log_softmax(-1)
        sum(logprobs[at - 1, each.ids[at]] * each.advantage for at in each.targets).backward()
    plain = gradient_of(reference)
    return (ours - plain).norm() / plain.norm()


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("llama", {}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"} | SCALED_ROPE),
        ("llama", LARGE | {"dtype": torch.bfloat16, "tie_word_embeddings": True}),
        ("llama", LARGE),
        ("qwen2", {}),
        ("qwen3", {}),
    ],
)
@pytest.mark.parametrize("checkpointing", ["off", "on"])
def test_log_probs_and_gradients_are_the_plain_ones(tmp_path, architecture, changes, checkpointing):
    name = saved_model(tmp_path, architecture, **changes)
    model = policy(name, activation_checkpointing=checkpointing)
    assert model.fused
    prompts = [each.ids for each in episodes(Random(0), count=3)]
    for prompt, turn in zip(prompts, complete_all(LocalEngine(model), prompts), strict=True):
        assert turn.logprobs == pytest.approx(
            plain_logprobs(model, prompt, turn.token_ids), abs=1e-4
        )
    assert gradient_error(model, episodes(Random(1))) < 1e-4
    chains = [episodes(Random(seed), count=1)[0] for seed in range(3)]
    assert gradient_error(model, chains) < 1e-4


def test_sampling_follows_the_adapter_as_it_learns(tmp_path):
    model = policy(saved_model(tmp_path))
    engine = LocalEngine(model)
    complete_all(engine, [[5, 6, 7]])
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data *= 3
    model.version += 1
    (turn,) = complete_all(engine, [[5, 6, 7]])
    assert turn.logprobs == pytest.approx(
        plain_logprobs(model, [5, 6, 7], turn.token_ids), abs=1e-4
    )


def test_a_saved_adapter_gives_peft_the_same_log_probs(tmp_path):
    model = policy(name := saved_model(tmp_path / "base", **LARGE))
    model.save_pretrained(tmp_path / "adapter")
    (turn,) = complete_all(LocalEngine(model), [[5, 6, 7]])
    base = AutoModelForCausalLM.from_pretrained(name)
    model.network = PeftModel.from_pretrained(base, tmp_path / "adapter")
    assert turn.logprobs == pytest.approx(
        plain_logprobs(model, [5, 6, 7], turn.token_ids), abs=1e-4
    )


@pytest.mark.parametrize(
    "adapter",
    [
        {"target_modules": ["q_proj", "v_proj"]},
        {"target_modules": "all-linear", "use_dora": True},
        {"target_modules": "all-linear", "modules_to_save": ["norm"]},
        {"target_modules": ["o_proj", "embed_tokens"]},
        {"target_modules": ["o_proj", "lm_head"]},
        {
            "target_modules": ["down_proj"],
            "rank_pattern": {"0.mlp.down_proj": 2},
            "use_rslora": True,
        },
    ],
)
def test_other_peoples_adapters_are_computed_as_peft_does(tmp_path, adapter):
    base = AutoModelForCausalLM.from_pretrained(saved_model(tmp_path / "base"))
    network = get_peft_model(base, LoraConfig(r=4, **adapter))
    for weight in network.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    network.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    model = Loader(ModelSettings(device="cpu")).frozen(str(tmp_path / "adapter"))
    (turn,) = complete_all(LocalEngine(model), [[5, 6, 7]])
    model.network = network.eval()
    assert turn.logprobs == pytest.approx(
        plain_logprobs(model, [5, 6, 7], turn.token_ids), abs=1e-4
    )


@pytest.mark.parametrize(
    "config", [LNTuningConfig(), LoraConfig(target_modules="all-linear", init_lora_weights="pissa")]
)
def test_adapters_that_change_the_base_are_not_ignored(tmp_path, config):
    loader, name = Loader(ModelSettings(device="cpu")), saved_model(tmp_path / "base")
    loader.frozen(name)
    network = get_peft_model(AutoModelForCausalLM.from_pretrained(name), config)
    for weight in network.parameters():
        if weight.requires_grad:
            weight.data *= 1.3
    network.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    model = loader.frozen(str(tmp_path / "adapter"))
    (turn,) = complete_all(LocalEngine(model), [[5, 6, 7]])
    model.network = network.eval()
    assert turn.logprobs == pytest.approx(
        plain_logprobs(model, [5, 6, 7], turn.token_ids), abs=1e-3
    )


def test_windows_other_layouts_and_weights_that_learn_take_the_plain_path(tmp_path):
    loader = Loader(ModelSettings(device="cpu"))
    window = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
    assert not loader.frozen(saved_model(tmp_path / "window", "qwen3", **window)).fused
    assert not loader.policy(saved_model(tmp_path / "whole"), seed=0).fused
    tiny_model("granite").save_pretrained(tmp_path / "granite")
    assert not loader.frozen(str(tmp_path / "granite")).fused


def test_models_around_one_base_share_its_joined_weights(tmp_path):
    loader, name = Loader(ModelSettings(device="cpu", lora_rank=2)), saved_model(tmp_path)
    models = loader.frozen(name), loader.policy(name, seed=0)
    one, other = (
        {w.untyped_storage().data_ptr() for w in model.parameters() if not w.requires_grad}
        for model in models
    )
    assert one == other
    assert len(one) == 3 + 2 * (4 + 2)  # the ends, and each layer's products and norms


@pytest.mark.skipif(not can_pack(torch.ones(1, dtype=torch.bfloat16)), reason="needs x86")
@pytest.mark.parametrize("longest", [10, 300])
def test_bfloat16_products_stay_close_to_float32(tmp_path, monkeypatch, longest):
    monkeypatch.setattr(loading, "is_quick_at_bfloat16", lambda: True)
    name = saved_model(tmp_path, dtype=torch.bfloat16, **LARGE)
    rounded, exact = policy(name, "auto"), policy(name)
    assert 1e-4 < gradient_error(rounded, episodes(Random(0), longest=longest), exact) < 0.03
    (turn,) = complete_all(LocalEngine(rounded), [[5, 6, 7]])
    assert turn.logprobs == pytest.approx(
        plain_logprobs(exact, [5, 6, 7], turn.token_ids), abs=0.05
    )


def test_a_tree_is_cut_at_forks_into_stages_that_repeat_few_tokens():
    prompt = [1] * 100
    lengths = {(2,): 300, (3, 3, 4): 300, (3, 3, 5): 300, (6,): 50}
    sequences = [[*prompt, *start, *[9] * length] for start, length in lengths.items()]
    (tree,) = grow_trees(
        [TokenSequence(ids, [len(ids) - 1], None) for ids in sequences], 4096, True
    )
    assert [(it.ancestors, it.start, it.end) for it in staging.stages_of(tree.depths)] == [
        ([], 0, 100),
        ([], 100, 400),
        ([], 400, 702),
        ([400, 401], 702, 1052),
    ]


def test_a_tree_with_a_long_branch_stays_whole():
    depths = [*range(4000), *range(200, 500), *range(200, 500)]
    assert [(it.start, it.end) for it in staging.stages_of(depths)] == [(0, 4600)]


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    return policy(saved_model(tmp_path_factory.mktemp("qwen3"), "qwen3"))


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 30), st.integers(0, 40))
def test_stages_give_the_plain_gradient(qwen3, seed, least, repeated):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(staging, "_LEAST_STAGE_TOKENS", least)
        patch.setattr(staging, "_MOST_REPEATED_TOKENS", repeated)
        assert gradient_error(qwen3, episodes(Random(seed))) < 1e-4


def test_stages_give_the_same_kl_penalty_with_and_without_gradients(qwen3, tmp_path, monkeypatch):
    start = Loader(ModelSettings(device="cpu")).frozen(saved_model(tmp_path, "qwen3"))

    def penalty():
        parts = []
        loss = lambda scored: parts.append(scored.kl.sum()) or parts[-1]  # noqa: E731
        backpropagate(qwen3, episodes(Random(3)), loss, 4096, reference=start)
        return sum(parts).item(), len(parts)

    whole, _ = penalty()
    gradient = gradient_of(qwen3)
    monkeypatch.setattr(staging, "_LEAST_STAGE_TOKENS", 5)
    staged, parts = penalty()
    assert parts > 2
    assert staged == pytest.approx(whole, rel=1e-4)
    torch.testing.assert_close(gradient_of(qwen3), gradient, atol=1e-3, rtol=1e-3)
    with torch.no_grad():
        assert penalty()[0] == pytest.approx(whole, rel=1e-4)
