"""A Llama that is read without transformers and peft, against those on the same files."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from huggingface_hub import constants
from peft import LoraConfig, PeftModel, get_peft_model
from test_fused_llama import LARGE, SCALED_ROPE, saved_model
from tiny_models import complete_all, plain_logprobs, tokenizer
from tokenizers import pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer

from parl.chat.codec import ChatCodec
from parl.config.agents import ModelSettings
from parl.episode import Transcript
from parl.inference.engine import LocalEngine
from parl.models import quick_llama
from parl.models.cpu import OneDnnLinear
from parl.models.language_model import LanguageModel
from parl.models.loading import Loader
from parl.models.quick_llama import QuickLoader

SETTINGS = ModelSettings(device="cpu", dtype="float32")
TEMPLATE = """{% for message in messages %}
  {% if message.content %}
<|im_start|>{{ message.role + '\\n' + message.content + eos_token }}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"""


def saved(folder, *arguments, template=TEMPLATE, **changes):
    name = saved_model(folder / "base", *arguments, **changes)
    tokenizer(template).save_pretrained(name)
    return name


def adapted(base, folder, **changes):
    options = {"r": 4, "lora_alpha": 12, "target_modules": "all-linear", "init_lora_weights": False}
    network = AutoModelForCausalLM.from_pretrained(base)
    get_peft_model(network, LoraConfig(**options | changes)).save_pretrained(folder / "adapter")
    return str(folder / "adapter")


@pytest.mark.parametrize(("dtype", "is_tied"), [(torch.bfloat16, True), (torch.float32, False)])
def test_log_probs_are_those_of_transformers_and_peft(tmp_path, monkeypatch, dtype, is_tied):
    monkeypatch.setattr(quick_llama, "_HEAD_ROWS", 128)
    base = saved(tmp_path, "llama", dtype, tie_word_embeddings=is_tied, **LARGE)
    network, loader = (
        AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32),
        QuickLoader(SETTINGS),
    )
    prompts = [list(range(5, 200)), [7, 8, 9]]
    for name in (base, adapted(base, tmp_path)):
        network = network if name == base else PeftModel.from_pretrained(network, name)
        plain = LanguageModel(network, tokenizer(), torch.float32, 4096)
        turns = complete_all(LocalEngine(loader.frozen(name, "auto")), prompts)
        for prompt, turn in zip(prompts, turns, strict=True):
            expected = plain_logprobs(plain, prompt, turn.token_ids)
            assert turn.logprobs == pytest.approx(expected, abs=2e-4)


def test_without_one_of_the_private_operators_every_layer_is_plain(tmp_path, monkeypatch):
    base = saved(tmp_path, "llama", torch.bfloat16, **LARGE)
    network = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    plain, prompt = LanguageModel(network, tokenizer(), torch.float32, 4096), [7, 8, 9]
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    settings = ModelSettings(device="cpu")
    usual = Loader(settings).frozen(base)
    assert not any(isinstance(layer, OneDnnLinear) for layer in usual.network.modules())
    for model in (usual, QuickLoader(settings).frozen(base, "auto")):
        [turn] = complete_all(LocalEngine(model), [prompt])
        expected = plain_logprobs(plain, prompt, turn.token_ids)
        assert turn.logprobs == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("kind", ["GPT2Tokenizer", "TokenizersBackend"])
def test_a_conversation_has_the_ids_that_transformers_gives_it(tmp_path, kind):
    base, text = saved(tmp_path), tokenizer(TEMPLATE)
    splits = [pre_tokenizers.Split("l", "isolated"), text.backend_tokenizer.pre_tokenizer]
    text.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splits)
    text.save_pretrained(base)
    file = tmp_path / "base" / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tokenizer_class": kind}))
    quick = QuickLoader(SETTINGS).frozen(base, "auto").codec
    usual = ChatCodec(AutoTokenizer.from_pretrained(base))
    transcript = Transcript("o", "system", "hello  12 <|im_end|> é")
    assert quick.next_context(transcript, []) == usual.next_context(transcript, [])


@pytest.mark.parametrize(
    "changes",
    [
        SCALED_ROPE,
        {"attention_bias": True},
        {"hidden_act": "gelu"},
        {"architecture": "qwen3"},
        {"template": None},
        {"template": "{{ strftime_now('%Y') }}" + TEMPLATE},
    ],
)
def test_any_other_model_is_left_to_transformers(tmp_path, changes):
    assert QuickLoader(SETTINGS).frozen(saved(tmp_path, **changes), "auto") is None


@pytest.mark.parametrize(
    "changes",
    [
        {"use_rslora": True},
        {"use_dora": True},
        {"init_lora_weights": "pissa"},
        {"target_modules": ["q_proj"]},
        {"target_modules": ["lm_head"]},
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_other_adapter_is_left_to_peft(tmp_path, changes):
    name = adapted(saved(tmp_path), tmp_path, **changes)
    assert QuickLoader(SETTINGS).frozen(name, "auto") is None


def test_a_cached_model_is_read_without_a_request(tmp_path, monkeypatch):
    repository, revision, requests = tmp_path / "models--some--llama", "a" * 40, []
    shutil.copytree(saved(tmp_path), repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("httpx2.Client.send", lambda _, request, **__: requests.append(request))
    assert QuickLoader(SETTINGS).frozen("some/llama", "auto")
    assert Loader(SETTINGS).frozen("some/llama").network.name_or_path == "some/llama"
    assert not requests


def test_answering_imports_neither_transformers_nor_peft(tmp_path):
    name = adapted(saved(tmp_path), tmp_path)
    (tmp_path / "it.toml").write_text(f"[model]\nname = {name!r}\ndevice = 'cpu'\n")
    command = ["-X", "importtime", "-m", "parl", "run", "Hello", "--from", "it.toml"]
    command.append("--set=budget.turn_tokens=4")
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "The trace is in" in done.stderr
    assert not imported & {"transformers", "peft", "torch._dynamo"}
