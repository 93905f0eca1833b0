"""Finding a model, and choosing its device and dtype."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer

from parl.engines.onednn import use_onednn
from parl.errors import ParlError
from parl.train.language_model import ADAPTER_WEIGHTS, LanguageModel
from parl.train.recipe import STARTER_PATH
from parl.train.settings import STARTER, ModelSettings


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ParlError(f"model.device = {name!r} cannot be used: {_first_line(error)}") from None


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    if name == "auto":
        # Whatever the checkpoint says: on most CPUs bfloat16 is emulated, and far slower.
        is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_fast else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[name]


def load_frozen(name: str, settings: ModelSettings) -> LanguageModel:
    dtype = choose_dtype(settings.dtype, choose_device(settings.device))
    network, tokenizer = _load(name, dtype)
    return place(_merged(network).requires_grad_(False), tokenizer, settings)


def load_policy(name: str, settings: ModelSettings, seed: int) -> LanguageModel:
    """A model ready to learn, fully or through a LoRA adapter."""
    if settings.lora_rank:
        dtype = choose_dtype(settings.dtype, choose_device(settings.device))
        network, tokenizer = _load(name, dtype)
        network = _with_adapter(network, settings.lora_rank, seed)
        from parl.engines.fused_lora import fuse_lora

        fuse_lora(network)
    else:
        # Weights that learn stay in float32: bfloat16 would round small updates away.
        network, tokenizer = _load(name, torch.float32)
        network = _merged(network).requires_grad_(True)
    model = place(network, tokenizer, settings)
    if not model.shares_prefixes:
        logging.getLogger("parl").warning(
            "%s models cannot take a tree mask, so sampling and learning fall back to padded "
            "batches, which compute shared prefixes again and are slower",
            network.config.model_type,
        )
    return model


def place(network: Any, tokenizer: Any, settings: ModelSettings) -> LanguageModel:
    device = choose_device(settings.device)
    dtype = choose_dtype(settings.dtype, device)
    use_onednn(network.to(device))
    return LanguageModel(
        network, tokenizer, dtype, settings.context_length, settings.activation_checkpointing
    )


def _load(name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """Only safetensors are read, and no code that comes with a model is run."""
    source = str(STARTER_PATH) if name == STARTER else name
    adapter_config = Path(source) / "adapter_config.json"
    try:
        base = source
        if adapter_config.exists():
            base = json.loads(adapter_config.read_bytes())["base_model_name_or_path"]
        network: Any = AutoModelForCausalLM.from_pretrained(
            base, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
        if adapter_config.exists():
            from peft import PeftModel

            if not (Path(source) / ADAPTER_WEIGHTS).exists():
                raise ValueError(f"it has no {ADAPTER_WEIGHTS}")
            network = PeftModel.from_pretrained(network, source, is_trainable=True)
        has_tokenizer = (Path(source) / "tokenizer_config.json").exists()
        tokenizer = AutoTokenizer.from_pretrained(
            source if has_tokenizer else base, trust_remote_code=False
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise ParlError(f"cannot load the model {name!r}: {_first_line(error)}") from None
    return network, tokenizer


def _merged(network: Any) -> Any:
    return network.merge_and_unload() if hasattr(network, "merge_and_unload") else network


def _with_adapter(network: Any, rank: int, seed: int) -> Any:
    """An adapter that is already there goes on learning, so that its base stays the original."""
    from peft import LoraConfig, PeftModel, get_peft_model
    from transformers.pytorch_utils import Conv1D

    if isinstance(network, PeftModel):
        if (own_rank := getattr(network.active_peft_config, "r", None)) != rank:
            raise ParlError(f"model.lora_rank is {rank}, but the model's adapter has {own_rank}")
        return network
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in network.modules()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return get_peft_model(network, config)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
