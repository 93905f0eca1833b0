"""A model that was downloaded loads without the hub, and an adapter gets the base that it had."""

import json
import socket

import pytest
import tiny_models
import torch
from huggingface_hub import constants
from test_quick_llama import TEMPLATE
from transformers import AutoModel, BertConfig

from parl.config.agents import ModelSettings
from parl.models.loading import Loader, merged
from parl.models.places import base_of
from parl.models.quick_llama import QuickLoader
from parl.router.encoder import Encoder
from parl.runs.hub_cache import tokenizer_folder, weights_folder
from parl.runs.shipped import SHIPPED

NAME, OLD, NEW = "nobody/tiny", "a" * 40, "b" * 40
SETTINGS = ModelSettings(device="cpu", lora_rank=2)


@pytest.fixture
def main_at(tmp_path, monkeypatch):
    """Gives a commit's folder in an empty cache. Looking up any host fails the test."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"asked {host}"))
    home = tmp_path / "models--nobody--tiny"
    (home / "refs").mkdir(parents=True)

    def snapshot(commit):
        (home / "refs/main").write_text(commit)
        return home / "snapshots" / commit

    return snapshot


def test_weights_in_shards_are_found_only_when_all_are_there(main_at):
    model, folder = tiny_models.tiny_model(), main_at(OLD)
    model.save_pretrained(folder, max_shard_size="30KB")
    loaded = Loader(SETTINGS).frozen(NAME)
    assert torch.equal(loaded.network.lm_head.weight, model.network.lm_head.weight)
    assert loaded.tokenizer.encode("hello") == model.tokenizer.encode("hello")
    sorted(folder.glob("model-*.safetensors"))[1].unlink()
    assert weights_folder(NAME) is None


def test_an_adapter_keeps_its_base_when_the_hubs_model_changes(main_at, tmp_path):
    first, adapter = tiny_models.tiny_model(seed=1), str(tmp_path / "adapter")
    first.tokenizer.chat_template = TEMPLATE
    first.save_pretrained(folder := main_at(OLD))
    loader = Loader(SETTINGS)
    loader.policy(NAME, seed=0).save_pretrained(adapter)
    assert base_of(adapter) == (NAME, OLD)
    own, plain = (loader.frozen(name).network.lm_head.weight for name in (adapter, NAME))
    assert own is plain

    tiny_models.tiny_model(seed=2).save_pretrained(main_at(NEW))
    for file in folder.glob("tokenizer*"):  # never downloaded for an adapter that has its own
        file.unlink()
    assert tokenizer_folder(NAME, OLD) is None
    for network in (Loader(SETTINGS).frozen(adapter).network, merged(adapter, "auto")[0]):
        assert torch.equal(network.lm_head.weight, first.network.lm_head.weight)
    embedded = QuickLoader(SETTINGS).frozen(adapter, "auto")._layers.embed(torch.arange(4))
    assert torch.equal(embedded, first.network.model.embed_tokens.weight[:4])


def test_the_routers_encoder_comes_from_the_cache(main_at):
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    AutoModel.from_config(BertConfig(vocab_size=320, **shape)).save_pretrained(main_at(OLD))
    tiny_models.tokenizer().save_pretrained(main_at(OLD))
    assert Encoder(NAME, torch.device("cpu"))(["hello", "there"]).shape == (2, 3, 8)


def test_every_shipped_adapter_names_a_commit():
    commits = [base_of(str(path.parent)).revision for path in SHIPPED.rglob("adapter_config.json")]
    reader = json.loads((SHIPPED / "span-reader/reader.json").read_text())
    commits += [reader["revision"], reader["checker_revision"]]
    assert [len(bytes.fromhex(commit)) for commit in commits] == [20] * 5
