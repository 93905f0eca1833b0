import pytest
from own_work import tiny_experiment, train_to_the_last
from safetensors.torch import load_file
from transformers import AutoTokenizer

from parl.errors import ParlError


def test_only_the_named_tokens_embeddings_learn(tmp_path, tiny_folder):
    settings = {"model.lora_rank": 0, "train.only_tokens": ["u"]}
    train_to_the_last(tiny_experiment(tmp_path, tiny_folder, settings))
    before = load_file(tiny_folder / "model.safetensors")
    after = load_file(tmp_path / "checkpoints/last/model.safetensors")
    [name] = [name for name in before if not before[name].equal(after[name])]
    assert name == "model.embed_tokens.weight"
    rows = (before[name] != after[name]).any(dim=1).nonzero().tolist()
    texts = AutoTokenizer.from_pretrained(tiny_folder).batch_decode(rows)
    assert texts
    assert all("u" in text for text in texts)


def test_a_text_that_no_token_holds_is_refused(tmp_path, tiny_folder):
    settings = {"model.lora_rank": 0, "train.only_tokens": ["no such token"]}
    with pytest.raises(ParlError, match="matches no token"):
        tiny_experiment(tmp_path, tiny_folder, settings).train()
