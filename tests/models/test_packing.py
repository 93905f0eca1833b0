"""Prefix trees give the gradients of the plain sequences."""

import logging
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import PeftModel
from tiny_models import ARCHITECTURES, tiny_model, tokenizer
from transformers import AutoModelForCausalLM

from parl.config.agents import ModelSettings
from parl.models import tree_attention
from parl.models.cpu import OneDnnLinear, use_onednn, widen_frozen
from parl.models.loading import Loader
from parl.models.packing import Tree, grow_trees, microbatches
from parl.models.sequences import TokenSequence
from parl.models.tree_attention import TreeAttention
from parl.train import gradients
from parl.train.gradients import backpropagate

LLAMA = tiny_model()


def everything_trained(*id_lists):
    return [TokenSequence(ids, list(range(1, len(ids))), []) for ids in id_lists]


@st.composite
def forests(draw):
    """Sequences that branch off each other anywhere, repeat, or lie inside one another."""
    id_lists = [[]]
    for _ in range(draw(st.integers(1, 8))):
        parent = draw(st.sampled_from(id_lists))
        ids = parent[: draw(st.integers(0, len(parent)))]
        id_lists.append(
            ids + draw(st.lists(st.integers(0, 4), min_size=2 * (not ids), max_size=12))
        )
    return [
        TokenSequence(
            ids,
            sorted(draw(st.sets(st.integers(1, len(ids) - 1)))) if len(ids) > 1 else [],
            [],
            draw(st.sampled_from([-1.0, -0.25, 0.5, 1.0])),
        )
        for ids in id_lists[1:]
    ]


def masks_of(batch):
    depths = [depth for tree in batch for depth in tree.depths]
    return TreeAttention(depths, torch.device("cpu"), torch.float32).masks


def take_gradient(model):
    learning = [p for p in model.parameters() if p.requires_grad]
    parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in learning]
    model.zero_grad()
    return torch.cat([part.flatten() for part in parts])


def assert_as_unpacked(model, sequences, max_tokens=1000, reference=None):
    """Against one plain forward and backward pass for each sequence."""
    tokens = max(sum(len(sequence.targets) for sequence in sequences), 1)
    reference, expected, seen = reference or model.network, [], []
    for each in sequences:
        ids = torch.tensor([each.ids], device=model.network.device)
        logprobs = (reference(ids).logits[0] / 0.7).log_softmax(-1)
        chosen = logprobs[[t - 1 for t in each.targets], [each.ids[t] for t in each.targets]]
        (each.advantage * chosen.sum() / tokens).backward()
        expected += chosen.tolist()
    unpacked = take_gradient(reference)

    def loss_of(scored):
        seen.extend(scored.logprobs.tolist())
        return (scored.advantages * scored.logprobs).sum() / tokens

    backpropagate(model, sequences, loss_of, max_tokens, temperature=0.7)
    assert sorted(seen) == pytest.approx(sorted(expected), abs=1e-4)
    torch.testing.assert_close(take_gradient(model), unpacked, atol=1e-4, rtol=0)


def group():
    prompt = list(range(10, 30))
    tails = [[1, 2, 3, 4, 5], [1, 2, 6, 7], [8, 9, 1, 2, 3, 4], [1, 2, 6, 7]]
    return [
        TokenSequence(prompt + tail, list(range(20, 20 + len(tail))), [], advantage)
        for tail, advantage in zip(tails, [1.0, -0.5, 0.25, -0.75], strict=True)
    ]


@given(forests(), st.integers(1, 100), st.integers(1, 30))
def test_packed_and_unpacked_gradients_agree_on_random_trees(sequences, max_tokens, queries):
    with patch.dict(tree_attention._QUERIES, cpu=queries):
        assert_as_unpacked(LLAMA, sequences, max_tokens)


@pytest.mark.parametrize("checkpointing", ["off", "on"])
def test_lora_gradients_are_pefts_own(tmp_path, checkpointing):
    tiny_model(hidden_size=256, intermediate_size=512).network.to(torch.bfloat16).save_pretrained(
        tmp_path
    )
    tokenizer().save_pretrained(tmp_path)
    settings = ModelSettings(
        device="cpu", dtype="float32", lora_rank=2, activation_checkpointing=checkpointing
    )
    model = Loader(settings).policy(str(tmp_path), seed=0)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    model.save_pretrained(tmp_path / "adapter")
    base = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    plain = PeftModel.from_pretrained(base, tmp_path / "adapter", is_trainable=True)
    assert_as_unpacked(model, group(), reference=plain)


@settings(max_examples=200)
@given(forests(), st.integers(1, 60))
def test_a_mask_never_outgrows_the_microbatch(sequences, max_tokens):
    for batch in microbatches(grow_trees(sequences, max_tokens, branch=True), max_tokens):
        if not all(tree.is_chain for tree in batch):
            assert sum(mask.numel() for mask in masks_of(batch)) <= max_tokens**2


@pytest.mark.parametrize("checkpointing", ["off", "on"])
@pytest.mark.parametrize(
    ("architecture", "attention"), [*((name, None) for name in ARCHITECTURES), ("llama", "eager")]
)
def test_every_architecture_gets_its_own_gradients(architecture, attention, checkpointing):
    model = tiny_model(architecture, attention)
    model.activation_checkpointing = checkpointing
    assert_as_unpacked(model, group())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_trees_on_a_gpu(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    model = Loader(ModelSettings(dtype="float32")).policy(str(tmp_path), seed=0)
    assert model.network.device.type == "cuda"
    model.activation_checkpointing = "on"
    assert_as_unpacked(model, group())


def test_checkpointing_runs_each_layer_twice_and_leaves_no_trace():
    model, passes = tiny_model(), []
    layer = model.network.model.layers[0]
    layer.mlp.register_forward_pre_hook(lambda *_: passes.append(torch.is_grad_enabled()))
    model.activation_checkpointing = "on"
    backpropagate(model, group(), lambda scored: scored.logprobs.sum(), 1000)
    assert passes == [False, True]
    assert "forward" not in vars(layer)


def test_logits_exist_only_where_there_is_loss_and_in_chunks(monkeypatch):
    model, rows = tiny_model(), []
    monkeypatch.setitem(gradients._CHUNK_LOGITS, "cpu", 4 * model.vocabulary_size)
    assert_as_unpacked(model, group())
    model.network.lm_head.register_forward_pre_hook(lambda _, args: rows.append(len(args[0])))
    backpropagate(model, group(), lambda scored: scored.logprobs.sum(), 1000)
    # The prompt's end, then 1, 2, 3, 4, then 6, then 8, 9, 1, 2, 3.
    assert rows == [4, 4, 3]


def test_a_tree_by_hand():
    sequences = everything_trained([1, 2, 5, 9], [1, 2, 3, 4, 9], [1, 6, 9])
    (tree,) = grow_trees(sequences, 100, branch=True)
    assert (tree.ids, tree.depths) == ([1, 2, 3, 4, 5, 6], [0, 1, 2, 3, 2, 1])
    assert [target.node for target in tree.targets if target.token == 9] == [3, 4, 5]
    (mask,) = masks_of([tree])
    seen = [(row == 0).nonzero().flatten().tolist() for row in mask[0, 0]]
    assert seen == [[0, 1, 2], [0, 3]]  # of the nodes 0, 1, 4 and 5; the trunk needs no mask
    split = grow_trees(sequences, 5, branch=True)
    assert [tree.ids for tree in split] == [[1, 2, 3, 4, 5], [1, 6]]
    assert all(tree.is_chain for tree in grow_trees(sequences, 100, branch=False))


def test_episodes_longer_than_a_microbatch_share_their_prompt():
    def sizes(prompt, max_tokens):
        tails = ([n] * 201 for n in range(1, 9))
        sequences = everything_trained(*([0] * prompt + tail for tail in tails))
        return [len(tree.ids) for tree in grow_trees(sequences, max_tokens, branch=True)]

    assert sizes(6_000, 4096) == [6_000 + 8 * 200]
    assert sizes(4_000, 4096) == [4_000 + 6 * 200, 4_000 + 2 * 200]  # a quarter more than 4,200
    assert sizes(30_000, 4096) == [30_600, 30_600, 30_400]  # 600 masked rows would pass 4096²


def test_a_tree_larger_than_its_microbatch_gives_the_plain_gradient():
    sequences = everything_trained(*([*range(10, 70), n, n, 9] for n in (1, 2, 3)))
    assert [len(tree.ids) for tree in grow_trees(sequences, 20, branch=True)] == [66]
    assert_as_unpacked(LLAMA, sequences, 20)


def test_microbatches_keep_to_their_tokens():
    trees = [Tree([1] * n) for n in (3, 12, 5, 4, 5)]
    assert [[len(t.ids) for t in batch] for batch in microbatches(trees, 10)] == [
        [12],
        [5, 5],
        [4, 3],
    ]


def test_only_plain_attention_shares_prefixes_and_the_rest_say_so(tmp_path, caplog):
    sharing = {name for name in ARCHITECTURES if tiny_model(name).shares_prefixes}
    assert sharing == {"llama", "qwen3", "gpt2", "gpt_neox", "granite", "cohere", "deepseek_v3"}
    for name in ("llama", "lfm2"):
        tiny_model(name).save_pretrained(tmp_path / name)
        Loader(ModelSettings()).policy(str(tmp_path / name), seed=0)
    ((_, level, message),) = (record for record in caplog.record_tuples if record[0] == "parl")
    assert level == logging.WARNING
    assert message.startswith("lfm2 models cannot take a tree mask")


@pytest.mark.parametrize("rows", [1, 7, 300])
def test_onednn_layers_match_plain_ones(rows):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.Linear(512, 3))
    inputs = torch.randn(2, rows, 256, requires_grad=True)

    def outputs_and_gradients():
        outputs = network(inputs)
        return outputs, torch.autograd.grad(outputs.square().sum(), [inputs, *network.parameters()])

    plain = outputs_and_gradients()
    use_onednn(network)
    if not isinstance(network[0], OneDnnLinear):
        pytest.skip("needs an x86 processor")
    torch.testing.assert_close(outputs_and_gradients(), plain, atol=1e-4, rtol=1e-4)
    with torch.inference_mode():
        torch.testing.assert_close(network(inputs), plain[0], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 100])
def test_frozen_bfloat16_layers_give_float32_results_and_gradients(rows):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(320, 400)).bfloat16().requires_grad_(False)
    weight, bias = network[0].weight.double(), network[0].bias.double()
    widen_frozen(network)
    inputs, slope = torch.randn(rows, 320, requires_grad=True), torch.randn(rows, 400)
    output = network(inputs)
    output.backward(slope)
    assert torch.allclose(output.double(), inputs.double() @ weight.T + bias, atol=1e-5)
    assert torch.allclose(inputs.grad.double(), slope.double() @ weight, atol=1e-5)
