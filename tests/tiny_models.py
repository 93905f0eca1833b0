"""Tiny random models of several architectures, with a tokenizer that has no chat template."""

import asyncio

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from parl.models.language_model import LanguageModel
from parl.swarm.engine import Sampling

_COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA_LIKE = _COMMON | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
_LATENT_ATTENTION = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 8,
    "v_head_dim": 6,
}
ARCHITECTURES = {
    "llama": _LLAMA_LIKE,
    "qwen3": _LLAMA_LIKE,
    "gpt2": _COMMON,
    "gpt_neox": _COMMON | {"intermediate_size": 48},
    "granite": _LLAMA_LIKE | {"logits_scaling": 4.0},
    "cohere": _LLAMA_LIKE,  # which scales its logits in another way
    "deepseek_v3": _COMMON | _LATENT_ATTENTION | {"intermediate_size": 48},
    "diffllama": _LLAMA_LIKE,
    "mistral": _LLAMA_LIKE | {"sliding_window": 8},
    "bloom": _COMMON,
    "lfm2": _LLAMA_LIKE | {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": _LLAMA_LIKE
    | {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    },
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def tokenizer(chat_template=None):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<|im_end|>", "<|im_start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(["hello there, system user assistant result call\n\n"] * 9, trainer)
    backend.add_tokens(["<tool_call>"])  # a control token that is not marked special
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=chat_template,
    )


def tiny_model(architecture="llama", attention=None, seed=0, **changes):
    text = tokenizer()
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(text),
        initializer_range=0.2,  # large, so that the context matters
        bos_token_id=None,
        eos_token_id=0,
        pad_token_id=None,
        **ARCHITECTURES[architecture] | changes,
    )
    torch.manual_seed(seed)
    network = AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return LanguageModel(network, text, torch.float32, context_length=4096)


@torch.no_grad()
def plain_logprobs(model, prompt, completion, temperature=1.0):
    """The reference: one forward pass, with no cache, no batch and no mask."""
    ids = torch.tensor([prompt + completion], device=model.network.device)
    logits = model.network(input_ids=ids).logits[0, len(prompt) - 1 : -1].float()
    return (logits / temperature).log_softmax(-1)[range(len(completion)), completion].tolist()


def complete_all(
    engine, prompts, max_tokens=8, temperature=1.0, seeds=None, stop_ids=frozenset({0})
):
    async def together():
        return await asyncio.gather(
            *(
                engine.complete(prompt, stop_ids, Sampling(max_tokens, temperature, seed))
                for prompt, seed in zip(prompts, seeds or range(len(prompts)), strict=True)
            )
        )

    return asyncio.run(together())
