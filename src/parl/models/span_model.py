"""A RoBERTa or BERT that marks an answer in a passage, run without importing transformers."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn import functional

from parl.errors import ParlError
from parl.runs.shipped import SHIPPED
from parl.tables.spans import Asked, Calibration, Marks

SETTINGS, ADAPTER = "reader.json", "adapter.safetensors"
BASE = "deepset/tinyroberta-squad2"
_BATCH_TOKENS = 1024
_QUESTION_TOKENS = 64
Linear = Callable[[Tensor], Tensor]


class Encoded(NamedTuple):
    ids: list[int]
    type_ids: list[int]
    passage: slice
    offsets: NDArray[np.int_]  # of the passage's tokens


class SpanNetwork:
    """Sequences are laid end to end, so nothing is spent on padding."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], tokenizer: Tokenizer):
        self.calibration = Calibration()
        self.weights, self._config, self._tokenizer = weights, config, tokenizer
        self._is_bert = config["model_type"] == "bert"
        self._first_position = 0 if self._is_bert else config["pad_token_id"] + 1
        self.linears: dict[str, Linear] = {
            name: partial(functional.linear, weight=weight, bias=weights[f"{name}.bias"])
            for key, weight in weights.items()
            if weight.dim() == 2 and (name := key.removesuffix(".weight")).startswith("encoder.")
        }
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "</s>" in a document is only text

    def encode(self, asked: Asked) -> Encoded:
        texts = (
            asked.question,
            asked.title and f"{asked.title}.",
            " " * bool(asked.title) + asked.passage,
        )
        question, title, passage = (
            self._tokenizer.encode(t, add_special_tokens=False) for t in texts
        )
        room = self._config["max_position_embeddings"] - self._first_position
        room -= self._tokenizer.num_special_tokens_to_add(True)
        for part in (question, title):
            part.truncate(min(_QUESTION_TOKENS, room // 4))
        passage.truncate(room - len(question) - len(title))
        pair = self._tokenizer.post_process(question, Encoding.merge([title, passage], False))
        inside = slice(len(pair) - 1 - len(passage), len(pair) - 1)
        offsets = np.array(pair.offsets[inside], int).reshape(-1, 2) - bool(asked.title)
        return Encoded(pair.ids, pair.type_ids, inside, offsets.clip(0))

    def logits(self, batch: Sequence[Encoded]) -> list[Tensor]:
        """For each sequence, tokens × (start, end)."""
        lengths = [len(pair.ids) for pair in batch]
        inputs = {
            "word": [token for pair in batch for token in pair.ids],
            "position": [self._first_position + at for length in lengths for at in range(length)],
            "token_type": [kind * self._is_bert for pair in batch for kind in pair.type_ids],
        }
        parts = [self.weights[f"embeddings.{k}_embeddings.weight"][v] for k, v in inputs.items()]
        states = self._norm("embeddings", torch.stack(parts).float().sum(0))
        for index in range(self._config["num_hidden_layers"]):
            states = self._layer(f"encoder.layer.{index}", states, lengths)
        head = self.weights["qa_outputs.weight"], self.weights["qa_outputs.bias"]
        return list(functional.linear(states, *head).split(lengths))

    @torch.inference_mode()
    def mark(self, asked: Sequence[Asked]) -> list[Marks]:
        marks: list[Marks] = []
        batch: list[Encoded] = []
        for count, each in enumerate(asked, start=1):
            batch.append(self.encode(each))
            if count == len(asked) or sum(len(pair.ids) for pair in batch) >= _BATCH_TOKENS:
                marks += map(_marks, batch, self.logits(batch))
                batch = []
        return marks

    def _layer(self, name: str, states: Tensor, lengths: list[int]) -> Tensor:
        shape = 1, len(states), self._config["num_attention_heads"], -1
        parts = (
            self.linears[f"{name}.attention.self.{part}"](states).view(shape).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        each = map(functional.scaled_dot_product_attention, *(p.split(lengths, 2) for p in parts))
        attended = torch.cat([heads[0].transpose(0, 1).flatten(1) for heads in each])
        states = states + self.linears[f"{name}.attention.output.dense"](attended)
        states = self._norm(f"{name}.attention.output", states)
        wide = functional.gelu(self.linears[f"{name}.intermediate.dense"](states))
        return self._norm(f"{name}.output", states + self.linears[f"{name}.output.dense"](wide))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self._config.get("layer_norm_eps", 1e-12)
        return functional.layer_norm(states, scale.shape, scale, shift, epsilon)


def _marks(pair: Encoded, logits: Tensor) -> Marks:
    starts, ends = (logits[pair.passage] - logits[0]).numpy().T
    return Marks(pair.offsets, starts, ends, len(pair.ids))


def load_span_model(name: str = "") -> SpanNetwork:
    """The shipped reader, a folder that `train_span_reader.py` wrote, or a checkpoint for
    question answering, by its folder or its name on the hub."""
    folder = Path(name) if name else SHIPPED / "span-reader"
    try:
        if not (folder / SETTINGS).exists():
            return _read_network(name or BASE, None, {})
        settings = json.loads((folder / SETTINGS).read_text(encoding="utf-8"))
        adapter = load_file(folder / ADAPTER) if (folder / ADAPTER).exists() else {}
        network = _read_network(settings["base"], settings["revision"], adapter)
        network.calibration = Calibration(**settings["calibration"])
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise ParlError(f"cannot load the span reader {name or BASE}: {error}") from error
    return network


def _read_network(name: str, revision: str | None, adapter: dict[str, Tensor]) -> SpanNetwork:
    file = partial(_file, name, revision)
    config = json.loads(file("config.json").read_text(encoding="utf-8"))
    kind = config["model_type"]
    is_usual = config.get("position_embedding_type", "absolute") == "absolute"
    if (
        kind not in ("bert", "roberta", "xlm-roberta")
        or config["hidden_act"] != "gelu"
        or not is_usual
    ):
        raise ValueError("it is not a plain BERT or RoBERTa")
    weights = {
        key.removeprefix("roberta.").removeprefix("bert."): weight.float()
        for key, weight in load_file(file("model.safetensors")).items()
    }
    if "qa_outputs.weight" not in weights:
        raise ValueError("it has no head for question answering")
    for layer in {key.rpartition(".")[0] for key in adapter}:
        up, down = adapter[f"{layer}.up"].float(), adapter[f"{layer}.down"].float()
        weights[f"{layer}.weight"] = torch.addmm(weights[f"{layer}.weight"], up, down)
    return SpanNetwork(config, weights, Tokenizer.from_file(str(file("tokenizer.json"))))


def _file(name: str, revision: str | None, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file).resolve(strict=True)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision, local_files_only=True))
    except FileNotFoundError:
        return Path(hf_hub_download(name, file, revision=revision))
