"""Finding a model, and choosing its device and dtype."""

import copy
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig
from transformers.utils.logging import disable_progress_bar

from parl.config.agents import ModelSettings
from parl.config.builtin import STARTERS
from parl.device import choose_device
from parl.errors import ParlError
from parl.files.model_config import refuse_kernels
from parl.models.cpu import is_quick_at_bfloat16, use_onednn, widen_frozen
from parl.models.fused_llama import FusedLlama
from parl.models.heap import reuse_freed_memory
from parl.models.language_model import LanguageModel
from parl.models.merging import merge_adapter
from parl.models.places import ADAPTER_WEIGHTS, Base, base_of, is_adapter, is_exported
from parl.runs.folder import RunFolder
from parl.runs.hub_cache import cached_commit, tokenizer_folder, weights_folder
from parl.swarm.thinking import Thinking

_LOADING_ERRORS = (OSError, ValueError, KeyError, RuntimeError, SafetensorError)


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    if name == "auto":
        # A CPU is quickest with float32 between the large products, even if those are bfloat16.
        is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_fast else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[name]


class Loader:
    """Models that rest on the same frozen weights share one copy of them.

    Each has layers and an adapter of its own around those weights, so nothing is ever switched.
    Only safetensors are read, and no code that comes with a model is run.
    """

    def __init__(self, settings: ModelSettings, folder: RunFolder | None = None) -> None:
        disable_progress_bar()  # its bars for loading and saving would tear ours
        self._settings = settings
        self._device = choose_device(settings.device)
        self._dtype = choose_dtype(settings.dtype, self._device)
        if self._device.type == "cpu":
            reuse_freed_memory()
        # A run goes on in the precision in which it began.
        began_exact = folder and folder.exists and not folder.manifest().get("rounds_products")
        self._rounds = settings.dtype == "auto" and is_quick_at_bfloat16() and not began_exact
        self._bases: dict[Base, Any] = {}

    def frozen(self, name: str, thinking: Thinking = "auto") -> LanguageModel:
        network, tokenizer = self._load(name, shared=True)
        return self.place(network.requires_grad_(False), tokenizer, thinking)

    def policy(self, name: str, seed: int) -> LanguageModel:
        """A model ready to learn, fully or through a LoRA adapter."""
        rank = self._settings.lora_rank
        network, tokenizer = self._load(name, shared=bool(rank))
        if rank:
            network = _with_adapter(network, rank, seed)
        else:
            network = merge_adapter(network, name) if _has_adapter(network) else network
            network.requires_grad_(True)
        model = self.place(network, tokenizer, self._settings.thinking)
        if not model.shares_prefixes:
            logging.getLogger("parl").warning(
                "%s models cannot take a tree mask, so sampling and learning fall back to padded "
                "batches, which compute shared prefixes again and are slower",
                network.config.model_type,
            )
        return model

    def place(self, network: Any, tokenizer: Any, thinking: Thinking = "auto") -> LanguageModel:
        use_onednn(network.to(self._device))
        if _has_adapter(network):
            from parl.models.fused_lora import fuse_lora

            fuse_lora(network)
        limits = self._settings.context_length, self._settings.activation_checkpointing
        fits, is_exact = FusedLlama.fits(network), self._settings.dtype == "float32"
        fused = FusedLlama.of(network, self._rounds, is_exact) if fits else None
        learns_all = all(weight.requires_grad for weight in network.parameters())
        dtype = self._dtype if learns_all else self._frozen_dtype(network.config.name_or_path)
        return LanguageModel(network, tokenizer, dtype, *limits, thinking, fused)

    def _frozen_dtype(self, name: str) -> torch.dtype:
        """An export's float32 is never narrowed: that would round much of its training away."""
        if (
            is_exported(name)
            and PreTrainedConfig.get_config_dict(name)[0].get("dtype") == "float32"
        ):
            return torch.float32
        return self._dtype

    def _load(self, name: str, shared: bool) -> tuple[Any, Any]:
        # Weights that learn stay in float32: bfloat16 would round small updates away.
        return _load(name, self._around if shared else partial(_read_network, dtype=torch.float32))

    def _around(self, base: Base) -> Any:
        """New layers around the one copy of the base's weights."""
        path, own = Path(base.name), Path(self._settings.name)
        has_moved = path.is_absolute() and not path.exists()  # since an adapter named it
        if has_moved and own.name == path.name and (own / "config.json").exists():
            base = Base(self._settings.name)
        # By its commit, so that an adapter which pins it shares it with an agent that does not.
        network = self._bases.get(_pinned(base))
        if network is None:
            network = self._read_frozen(base).requires_grad_(False).to(self._device)
            self._bases[_pinned(base)] = network
        return copy.deepcopy(network, memo={id(weight): weight for weight in network.parameters()})

    def _read_frozen(self, base: Base) -> Any:
        if self._device.type == "cpu" and self._dtype == torch.float32:
            network = _read_network(base, "auto")
            # A buffer that was computed in the checkpoint's dtype has been rounded for good.
            if all(b.dtype == torch.float32 for b in network.buffers() if b.is_floating_point()):
                widen_frozen(network, self._rounds)
                network.config.dtype = torch.float32
                return network
        return _read_network(base, self._frozen_dtype(base.name))


def merged(name: str, dtype: torch.dtype | str, start: str = "") -> tuple[Any, Any]:
    """A plain network on the CPU, and its tokenizer. An adapter is folded into float32 weights.

    An adapter names its base by a path that a moved run no longer has, so `start` says it anew.
    """
    disable_progress_bar()
    is_base = start and is_adapter(name) and not is_adapter(start)

    def read(base: Base) -> Any:
        base = base._replace(name=str(STARTERS.get(start, start))) if is_base else base
        return _read_network(base, torch.float32 if is_adapter(name) else dtype)

    network, tokenizer = _load(name, read)
    return merge_adapter(network, name) if _has_adapter(network) else network, tokenizer


def _load(name: str, read_base: Callable[[Base], Any]) -> tuple[Any, Any]:
    source = str(STARTERS.get(name, name))
    try:
        base = base_of(source)
        network = read_base(base)
        if is_adapter(source):
            from peft import PeftModel

            if not (Path(source) / ADAPTER_WEIGHTS).exists():
                raise ValueError(f"it has no {ADAPTER_WEIGHTS}")
            network = PeftModel.from_pretrained(network, source, is_trainable=True)
        own = Base(source) if (Path(source) / "tokenizer_config.json").exists() else base
        tokenizer = AutoTokenizer.from_pretrained(
            tokenizer_folder(*own) or own.name, revision=own.revision, trust_remote_code=False
        )
    except _LOADING_ERRORS as error:
        raise ParlError(f"cannot load the model {name!r}: {_first_line(error)}") from None
    return network, tokenizer


def _read_network(base: Base, dtype: torch.dtype | str) -> Any:
    source, revision = weights_folder(*base) or base.name, base.revision
    refuse_kernels(PreTrainedConfig.get_config_dict(source, revision=revision)[0], base.name)
    network = AutoModelForCausalLM.from_pretrained(
        source, revision=revision, dtype=dtype, use_safetensors=True, trust_remote_code=False
    )
    network.name_or_path = network.config.name_or_path = base.name  # which an adapter keeps
    return network


def _pinned(base: Base) -> Base:
    return Base(base.name, cached_commit(*base) or base.revision)


def _has_adapter(network: Any) -> bool:
    return hasattr(network, "active_peft_config")


def _with_adapter(network: Any, rank: int, seed: int) -> Any:
    """An adapter that is already there goes on learning, so that its base stays the original."""
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    if _has_adapter(network):
        if (own_rank := getattr(network.active_peft_config, "r", None)) != rank:
            raise ParlError(f"model.lora_rank is {rank}, but the model's adapter has {own_rank}")
        return network
    config = LoraConfig(
        task_type="CAUSAL_LM",
        revision=cached_commit(network.name_or_path),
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
