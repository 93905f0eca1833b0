"""A tiny language model and its tokenizer, made from nothing but demonstrations."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from parl.config.sections import StarterSettings
from parl.models.muon import Muon

_END = "<|end|>"
_SPECIAL_TOKENS = [_END, "<|system|>", "<|user|>", "<|assistant|>"]
_CHAT_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
# No token spans two pieces, so a name has the same tokens in a question, a call and a table. That
# is what lets so small a model copy names it never saw.
# A phrase runs from a capital or a digit to the next punctuation. A number before an operator is
# one of its own, so that arithmetic can be learned.
_PHRASES = r'\d+(?=[-+*/=])|[\p{Lu}\d](?:[^,;:|"<>?\n]*[^,;:|"<>?\s])?'
# For questions in free wording. Only the tools' lines, a line before a call, tags and the keys of
# arguments are longer than a word.
_WORDS = (
    r"^(?:\w+\(\w+: |Call a tool as ).*|^[^\n<]+\n(?=<call>)|<call>\w+|</?\w+>"
    r'|"?[\]}, {]*"\w+": [\[{"]*'
    r"|\p{Lu}[\p{L}\p{M}]*| ?\p{Ll}[\p{Ll}\p{M}]*|\d{1,2}"
)
# With how many of the commonest pieces become one token each.
_PIECES = {"phrases": (_PHRASES, 160), "words": (_WORDS, 320)}
_CONTEXT_LENGTH = 8192
# Leaves half of each head nearly free of position, so that it can match names far apart.
_ROPE_THETA = 1e6


def new_tokenizer(texts: Sequence[str], vocabulary: int, pieces: str = "phrases") -> Any:
    """Byte-level BPE in which long recurring pieces, such as a call's fixed parts, stay whole."""
    pattern, whole_pieces = _PIECES[pieces]
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    counts = _count_pieces(tokenizer, texts)
    whole = sorted(counts, key=lambda piece: (1 - counts[piece]) * len(piece))[:whole_pieces]
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary - whole_pieces,
        special_tokens=_SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    rest = [tokenizer.decoder.decode([piece]) for piece in sorted(counts.keys() - whole)]
    tokenizer.train_from_iterator(rest, trainer)
    return _with_whole(tokenizer, whole)


def add_tokens(network: Any, old: Any, texts: Sequence[str], count: int) -> Any:
    """Give a starter a token for each of the `count` pieces that save most, such as a new tool's
    calls, and return its new tokenizer. Each embedding starts as the mean of its parts'."""
    tokenizer = old.backend_tokenizer
    counts = _count_pieces(tokenizer, texts)
    # A name keeps its parts, or the model would unlearn copying it.
    fixed = (piece for piece in counts if not tokenizer.decoder.decode([piece])[0].isupper())
    parts = {piece: [token.id for token in tokenizer.model.tokenize(piece)] for piece in fixed}
    savings = {piece: (counts[piece] - 1) * (len(ids) - 1) for piece, ids in parts.items()}
    whole = [piece for piece, saved in Counter(savings).most_common(count) if saved]
    embedding = network.resize_token_embeddings(len(old) + len(whole), mean_resizing=False).weight
    with torch.no_grad():
        for number, piece in enumerate(whole, len(old)):
            embedding[number] = embedding[parts[piece]].mean(0)
    return _with_whole(tokenizer, whole)


def _count_pieces(tokenizer: Tokenizer, texts: Sequence[str]) -> Counter[str]:
    split = tokenizer.pre_tokenizer.pre_tokenize_str
    return Counter(piece for text in texts for piece, _ in split(text))


def _with_whole(tokenizer: Tokenizer, whole: Sequence[str]) -> Any:
    spec = json.loads(tokenizer.to_str())
    ids = spec["model"]["vocab"]
    for piece in whole:
        ids.setdefault(piece, len(ids))
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(spec)),
        eos_token=_END,
        pad_token=_END,
        chat_template=_CHAT_TEMPLATE,
    )


def new_network(tokenizer: Any, settings: StarterSettings, seed: int) -> Qwen3ForCausalLM:
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=settings.width,
        intermediate_size=settings.width * 3 // 2,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        num_key_value_heads=settings.heads,
        head_dim=settings.width // settings.heads,
        max_position_embeddings=_CONTEXT_LENGTH,
        rope_parameters={"rope_type": "default", "rope_theta": _ROPE_THETA},
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Qwen3ForCausalLM(config)


def new_optimizers(network: Any, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices; AdamW for the embedding and the norms."""
    embedding = network.get_input_embeddings().weight
    matrices = [p for p in network.parameters() if p.dim() == 2 and p is not embedding]
    others = [p for p in network.parameters() if p.dim() != 2 or p is embedding]
    return [
        Muon(matrices, learning_rate, weight_decay=0.05),
        torch.optim.AdamW(others, learning_rate, betas=(0.9, 0.95), weight_decay=0.0),
    ]
