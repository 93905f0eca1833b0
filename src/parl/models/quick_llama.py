"""A plain Llama that only writes, on a CPU, read straight from its files.

Importing transformers and peft takes longer than a small model needs for its answer.
"""

import json
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from parl.chat.codec import ChatCodec
from parl.config.agents import ModelSettings
from parl.device import choose_device
from parl.files.model_config import refuse_kernels
from parl.inference.decoding import SamplingPass
from parl.models.cpu import frozen_product, is_quick_at_bfloat16
from parl.models.fused_llama import FusedLlama, Layer
from parl.models.heap import reuse_freed_memory
from parl.models.places import ADAPTER_CONFIG, ADAPTER_WEIGHTS, base_of, is_adapter
from parl.models.quick_tokenizer import QuickTokenizer
from parl.runs.hub_cache import weights_folder
from parl.swarm.thinking import Thinking

_PRODUCTS = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)
_NORMS = ("input_layernorm", "post_attention_layernorm")
# The head is packed in parts, so that threads share it and it is never all in float32.
_HEAD_ROWS = 8192
# What may be set in an adapter's configuration that is nothing but a LoRA.
_OF_PLAIN_LORA = """auto_mapping base_model_name_or_path bias inference_mode init_lora_weights
    lora_alpha lora_dropout megatron_core peft_type peft_version qalora_group_size r
    revision target_modules task_type"""


class _Product:
    """Frozen layers that read the same rows. They are packed while the rest starts up."""

    def __init__(self, weights: list[Tensor], rounds: bool, packer: Executor) -> None:
        self._packed = packer.submit(
            lambda: frozen_product(torch.cat(weights) if weights[1:] else weights[0], rounds)
        )

    def __call__(self, rows: Tensor) -> Tensor:
        return self._packed.result()(rows)


class QuickLoader:
    """Models on one base share its packed weights. An adapter is not merged into them, since
    their 16 bits would round much of it away."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._rounds = settings.dtype == "auto" and is_quick_at_bfloat16()
        self._products: dict[tuple[Path, str], _Product] = {}

    def frozen(self, name: str, thinking: Thinking) -> "QuickLlama | None":
        """None for any other model. `Loader` reads that, or says what is wrong with it."""
        settings = self._settings
        if settings.dtype == "bfloat16" or choose_device(settings.device).type != "cpu":
            return None
        try:
            adapter = _read_adapter(Path(name)) if is_adapter(name) else {}
            if not (base := weights_folder(*base_of(name))):
                return None
            config = json.loads((base / "config.json").read_bytes())
            refuse_kernels(config, name)
            _check_plain(config)
            has_tokenizer = Path(name, "tokenizer_config.json").exists()
            tokenizer = QuickTokenizer(Path(name) if has_tokenizer else base)
            layers, head = self._read(base, config, adapter)
            ends = base / "generation_config.json"
            ends_in = json.loads(ends.read_bytes()) if ends.exists() else config
            codec = ChatCodec(tokenizer, thinking, ends_in.get("eos_token_id"))
            context_length = min(settings.context_length, config["max_position_embeddings"])
        except Exception:  # which is all that `tokenizers` raises
            return None
        return QuickLlama(layers, head, tokenizer, codec, context_length)

    def _read(
        self, base: Path, config: dict[str, Any], adapter: dict[str, Tensor]
    ) -> tuple[FusedLlama, list[_Product]]:
        reuse_freed_memory()
        weights = load_file(base / "model.safetensors")  # mapped, and not copied
        packer = ThreadPoolExecutor(torch.get_num_threads())

        def frozen(key: str, parts: list[Tensor]) -> _Product:
            if (base, key) not in self._products:
                self._products[base, key] = _Product(parts, self._rounds, packer)
            return self._products[base, key]

        def adapted(names: list[str]) -> Any:
            product = frozen(names[0], [weights[f"{name}.weight"] for name in names])
            if not any(f"{name}.lora_A.weight" in adapter for name in names):
                return product
            down = torch.cat([adapter.pop(f"{name}.lora_A.weight") for name in names]).T
            up = torch.block_diag(*(adapter.pop(f"{name}.lora_B.weight").T for name in names))
            return lambda rows: product(rows).addmm_(rows @ down, up)

        def layer(at: str) -> Layer:
            qkv, out, gate_up, down = (
                adapted([f"{at}.{suffix}" for suffix in own]) for own in _PRODUCTS
            )
            first, second = (weights[f"{at}.{norm}.weight"].float() for norm in _NORMS)
            return Layer(qkv, out, gate_up, down, (first, second), None)

        layers = [layer(f"model.layers.{n}") for n in range(config["num_hidden_layers"])]
        if adapter:
            raise ValueError("the adapter changes more than the layers' products")
        embedding = weights["model.embed_tokens.weight"]
        output = embedding if config.get("tie_word_embeddings") else weights["lm_head.weight"]
        head = [frozen(f"head {n}", [part]) for n, part in enumerate(output.split(_HEAD_ROWS))]
        packer.shutdown(wait=False)

        heads = [config["num_attention_heads"], config["num_key_value_heads"]]
        size = config.get("head_dim") or config["hidden_size"] // heads[0]
        theta = config.get("rope_parameters", config)["rope_theta"]
        frequencies = (1 / theta ** (torch.arange(0, size, 2) / size)).repeat(2)

        def rotary(states: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
            angles = positions[..., None] * frequencies
            return angles.cos(), angles.sin()

        def embed(ids: Tensor) -> Tensor:
            return embedding[ids].float()

        norm, silu = weights["model.norm.weight"].float(), torch.nn.functional.silu
        shape = heads, size, size**-0.5, config["rms_norm_eps"]
        return FusedLlama(layers, embed, rotary, norm, *shape, silu), head


class QuickLlama:
    """As much of a `LanguageModel` as the continuous decoder needs."""

    network: Any = None
    version = 0

    def __init__(
        self,
        layers: FusedLlama,
        head: list[_Product],
        tokenizer: Any,
        codec: ChatCodec,
        context_length: int,
    ) -> None:
        self._layers, self._head = layers, head
        self.tokenizer, self.codec, self.context_length = tokenizer, codec, context_length
        self.token_cache: list[Tensor] | None = layers.token_cache()

    def autocast(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def sampling_pass(self) -> SamplingPass:
        def logits(ids: Tensor, positions: Tensor, kept: Tensor, attend: Any) -> Tensor:
            states = self._layers(ids, positions, attend)[kept]
            return torch.cat([part(states) for part in self._head], dim=1)

        return logits


def _check_plain(config: dict[str, Any]) -> None:
    extras = ("attention_bias", "mlp_bias", "rope_scaling", "quantization_config")
    rope = config.get("rope_parameters", {}).get("rope_type", "default")
    kind = config["model_type"], config["hidden_act"], rope
    if kind != ("llama", "silu", "default") or any(map(config.get, extras)):
        raise ValueError("it is not a plain Llama")


def _read_adapter(folder: Path) -> dict[str, Tensor]:
    """By the base's names, with the scale in the second factors."""
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    extras = {key for key, value in config.items() if value} - {*_OF_PLAIN_LORA.split()}
    # Other ways to start an adapter, such as PiSSA, change the base as well.
    if extras or config["init_lora_weights"] not in (True, False, "gaussian"):
        raise ValueError("it is not a plain LoRA")
    scale = config["lora_alpha"] / config["r"]
    return {
        key.removeprefix("base_model.model."): weight.float() * (scale if ".lora_B." in key else 1)
        for key, weight in load_file(folder / ADAPTER_WEIGHTS).items()
    }
