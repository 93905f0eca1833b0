"""BERT and RoBERTa in plain torch, since importing transformers takes longer than most tables."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn import functional

from parl.models.cpu import has_kernels, packed_linear

_LEAST_BATCH_TOKENS = 512
_SHORT_TOKENS = 64
Linear = Callable[[Tensor], Tensor]


class Pair(NamedTuple):
    """Two texts as one sequence."""

    ids: list[int]
    type_ids: list[int]
    offsets: list[tuple[int, int]]  # of the second text's tokens, which end before the last

    @property
    def second(self) -> slice:
        return slice(len(self.ids) - 1 - len(self.offsets), len(self.ids) - 1)


class Bert:
    """Sequences are laid end to end, so nothing is spent on padding."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], tokenizer: Tokenizer):
        self.config, self.weights, self._tokenizer = config, weights, tokenizer
        self._is_bert = config["model_type"] == "bert"
        self._first_position = 0 if self._is_bert else config["pad_token_id"] + 1
        self.linears: dict[str, Linear] = {
            name: partial(self.dense, name)
            for key, weight in weights.items()
            if weight.dim() == 2 and (name := key.removesuffix(".weight")).startswith("encoder.")
        }
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "</s>" in a document is only text

    def pack(self) -> None:
        """Where the processor has quick kernels for it."""
        if has_kernels():
            for name in self.linears:
                weight, bias = (self.weights.pop(f"{name}.{part}") for part in ("weight", "bias"))
                self.linears[name] = packed_linear(weight, bias)

    def encode(self, first: str, second: str, between: str = "") -> Pair:
        """`between` is read as the start of the second text, and has no offsets."""
        one, prefix, two = (
            self._tokenizer.encode(text, add_special_tokens=False)
            for text in (first, between, " " * bool(between) + second)
        )
        room = self.config["max_position_embeddings"] - self._first_position
        room -= self._tokenizer.num_special_tokens_to_add(True)
        prefix.truncate(min(_SHORT_TOKENS, room // 4))
        one.truncate(max(room - len(prefix) - len(two), room // 4))
        two.truncate(room - len(one) - len(prefix))
        pair = self._tokenizer.post_process(one, Encoding.merge([prefix, two], False))
        shift = bool(between)
        offsets = [(max(start - shift, 0), max(end - shift, 0)) for start, end in two.offsets]
        return Pair(pair.ids, pair.type_ids, offsets)

    def read(self, pairs: Sequence[Pair], only_first: bool = False) -> Iterator[Tensor]:
        """Each pair's last hidden states. With `only_first`, that of its first token."""
        batch: list[Pair] = []
        tokens, left = 0, sum(len(pair.ids) for pair in pairs)
        for pair in pairs:
            batch.append(pair)
            tokens, left = tokens + len(pair.ids), left - len(pair.ids)
            if not left or min(tokens, left) >= _LEAST_BATCH_TOKENS:
                yield from self._states(batch, only_first)
                batch, tokens = [], 0

    def dense(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(
            states, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        )

    def _states(self, batch: list[Pair], only_first: bool) -> Sequence[Tensor]:
        lengths = [len(pair.ids) for pair in batch]
        inputs = {
            "word": [token for pair in batch for token in pair.ids],
            "position": [self._first_position + at for length in lengths for at in range(length)],
            "token_type": [kind * self._is_bert for pair in batch for kind in pair.type_ids],
        }
        parts = [self.weights[f"embeddings.{k}_embeddings.weight"][v] for k, v in inputs.items()]
        states = self._norm("embeddings", torch.stack(parts).sum(0))
        last = self.config["num_hidden_layers"] - 1
        for index in range(last + 1):
            states = self._layer(index, states, lengths, only_first and index == last)
        return states.split_with_sizes([1] * len(batch) if only_first else lengths)

    def _layer(self, index: int, states: Tensor, lengths: list[int], only_first: bool) -> Tensor:
        name, heads = f"encoder.layer.{index}", self.config["num_attention_heads"]

        def heads_of(part: str, rows: Tensor, sizes: list[int]) -> Sequence[Tensor]:
            projected = self.linears[f"{name}.attention.self.{part}"](rows)
            return (
                projected.view(1, len(rows), heads, -1).transpose(1, 2).split_with_sizes(sizes, 2)
            )

        keys, values = (heads_of(part, states, lengths) for part in ("key", "value"))
        if only_first:
            states, lengths = states[[0, *accumulate(lengths[:-1])]], [1] * len(lengths)
        queries = heads_of("query", states, lengths)
        each = map(functional.scaled_dot_product_attention, queries, keys, values)
        attended = torch.cat([own[0].transpose(0, 1).flatten(1) for own in each])
        states = states + self.linears[f"{name}.attention.output.dense"](attended)
        states = self._norm(f"{name}.attention.output", states)
        wide = functional.gelu(self.linears[f"{name}.intermediate.dense"](states))
        return self._norm(f"{name}.output", states + self.linears[f"{name}.output.dense"](wide))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self.config.get("layer_norm_eps", 1e-12)
        return functional.layer_norm(states, scale.shape, scale, shift, epsilon)


def read_bert(name: str, revision: str | None = None, adapter: Mapping[str, Tensor] = {}) -> Bert:
    """From a folder or the hub. An adapter has `LAYER.up` and `LAYER.down`, which are merged."""
    file = partial(_file, name, revision)
    config = json.loads(file("config.json").read_text(encoding="utf-8"))
    is_plain = (
        config["model_type"] in ("bert", "roberta", "xlm-roberta")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config["hidden_act"] == "gelu"
    )
    if not is_plain:
        raise ValueError("it is not a plain BERT or RoBERTa")
    weights = {
        key.removeprefix("roberta.").removeprefix("bert."): weight.float()
        for key, weight in load_file(file("model.safetensors")).items()
    }
    for layer in {key.rpartition(".")[0] for key in adapter}:
        up, down = adapter[f"{layer}.up"].float(), adapter[f"{layer}.down"].float()
        weights[f"{layer}.weight"] = torch.addmm(weights[f"{layer}.weight"], up, down)
    tokenizer = Tokenizer.from_buffer(file("tokenizer.json").read_bytes())
    return Bert(config, weights, tokenizer)


def _file(name: str, revision: str | None, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file).resolve(strict=True)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Even with `local_files_only`, a download can send a request.
    cached = try_to_load_from_cache(name, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(hf_hub_download(name, file, revision=revision))
