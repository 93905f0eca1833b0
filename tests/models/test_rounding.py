"""Products in bfloat16, on processors that are quick at it. Others emulate them here."""

import json

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tiny_models import plain_logprobs, tiny_model, tokenizer

from parl.config.agents import ModelSettings
from parl.models import loading
from parl.models.cpu import can_pack, is_quick_at_bfloat16, widen_frozen
from parl.models.fused_lora import fuse_lora
from parl.models.projection import Projection
from parl.runs.folder import RunFolder

pytestmark = pytest.mark.skipif(
    not can_pack(torch.ones(1, dtype=torch.bfloat16)), reason="needs an x86 processor"
)


@pytest.mark.parametrize("rows", [1, 17])
def test_products_are_rounded_no_more_than_bfloat16_must(rows):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(320, 400)).bfloat16().requires_grad_(False)
    weight, bias = network[0].weight.double(), network[0].bias.double()
    widen_frozen(network, rounds=True)
    inputs, slope = torch.randn(rows, 320, requires_grad=True), torch.randn(rows, 400)
    output = network(inputs)
    output.backward(slope)

    def error(actual, expected):
        return (actual.double() - expected).norm() / expected.norm()

    assert output.dtype == inputs.grad.dtype == torch.float32
    assert 1e-6 < error(output, inputs.double() @ weight.T + bias) < 2**-8
    assert error(inputs.grad, slope.double() @ weight) < 2**-8


def test_an_update_far_smaller_than_the_rounding_still_counts_on_average():
    torch.manual_seed(0)
    base = torch.nn.Sequential(torch.nn.Linear(320, 400, bias=False)).bfloat16()
    network = get_peft_model(base, LoraConfig(r=4, lora_alpha=4, target_modules=["0"]))
    fuse_lora(network)
    projection, rows = Projection([base[0]], rounds=True), torch.randn(500, 320).bfloat16()
    down, up = base[0].lora_A.default.weight, base[0].lora_B.default.weight
    with torch.no_grad():
        before = projection(rows).float()
        up.normal_(std=1e-4)
        change, update = projection(rows).float() - before, rows.float() @ down.T @ up.T
    assert (change * update).sum() / update.square().sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("is_quick", "dtype", "manifest", "rounds"),
    [
        (True, "auto", None, True),
        (True, "auto", {"rounds_products": True}, True),
        (True, "auto", {"rounds_products": False}, False),
        (True, "auto", {}, False),
        (True, "float32", None, False),
        (False, "auto", {"rounds_products": True}, False),
    ],
)
def test_a_run_that_began_in_float32_stays_in_it(
    tmp_path, monkeypatch, is_quick, dtype, manifest, rounds
):
    model = tiny_model(hidden_size=256, intermediate_size=512)
    model.network.bfloat16().save_pretrained(tmp_path / "model")
    tokenizer().save_pretrained(tmp_path / "model")
    (folder := RunFolder(tmp_path / "run")).path.mkdir()
    if manifest is not None:
        (folder.path / "run.json").write_text(
            json.dumps({"format": 1, "command": "train"} | manifest)
        )
    monkeypatch.setattr(loading, "is_quick_at_bfloat16", lambda: is_quick)

    def logprobs(dtype):
        loader = loading.Loader(ModelSettings(device="cpu", dtype=dtype), folder)
        return plain_logprobs(loader.frozen(str(tmp_path / "model")), list(range(2, 40)), [5, 6])

    assert (logprobs(dtype) != logprobs("float32")) == rounds


@pytest.mark.parametrize(
    ("capability", "in_onednn", "is_quick"),
    [("AVX512", True, True), ("AVX2", True, False), ("AVX512", False, False)],
)
def test_a_processor_held_to_older_instructions_does_not_emulate_bfloat16(
    monkeypatch, capability, in_onednn, is_quick
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: in_onednn)
    assert is_quick_at_bfloat16() is is_quick
