"""The layers of a frozen Llama, Qwen2 or Qwen3, with or without LoRA, in few operations.

A small model spends most of a pass calling operators, and a GPU launching them. Here each layer
has four products instead of seven, and passes through no modules. It reads the network's own
weights, so transformers and peft still save, load and merge them, and are the plain path.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from parl.inference.architecture import Attend, without_wrapper
from parl.models.projection import Projection
from parl.models.recompute import without_graph

_ARCHITECTURES = ("LlamaForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM")
# From this many tokens on, the adapters and the MLP gain from bfloat16 too.
_MANY_TOKENS = 128
_Function = Callable[[Tensor], Tensor]
_PRODUCTS = ("qkv", "out", "gate_up", "down")


@dataclass(frozen=True)
class Layer:
    """Each product is a `Projection`, or a function that stands in for one."""

    qkv: Any
    out: Any
    gate_up: Any
    down: Any
    norms: tuple[Tensor, Tensor]
    head_norms: tuple[Tensor, Tensor] | None  # of queries and keys, in Qwen3

    @property
    def learns(self) -> bool:
        return any(getattr(self, name).learns for name in _PRODUCTS)


@dataclass(frozen=True, eq=False)
class FusedLlama:
    layers: list[Layer]
    embed: _Function
    rotary: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # cosines and sines, as transformers'
    norm: Tensor
    heads: list[int]  # of queries, and of keys
    head_size: int
    scale: float
    epsilon: float
    activation: _Function
    rounds: bool = False
    tape_dtype: torch.dtype = torch.float32  # of products that are kept for their gradients

    @classmethod
    def of(cls, network: Any, rounds: bool, is_exact: bool) -> Self:
        """With `rounds`, float32 rows meet bfloat16 weights in bfloat16."""
        body = without_wrapper(network).model
        config, first = body.config, body.layers[0]
        layers = [_fused(layer, rounds) for layer in body.layers]
        embed, rotary, norm = body.embed_tokens, body.rotary_emb, body.norm.weight
        heads = [config.num_attention_heads, config.num_key_value_heads]
        shape = heads, first.self_attn.head_dim, first.self_attn.scaling, config.rms_norm_eps
        is_packed, activation = layers[0].gate_up.is_packed, first.mlp.act_fn.forward
        halves = torch.bfloat16 if rounds else torch.float16
        kept = halves if is_packed and not is_exact else norm.dtype
        return cls(layers, embed, rotary, norm, *shape, activation, rounds and is_packed, kept)

    @staticmethod
    def fits(network: Any) -> bool:
        plain = without_wrapper(network)
        adapters = getattr(network, "peft_config", {}).values()
        is_lora = all(adapter.peft_type == "LORA" for adapter in adapters)
        if type(plain).__name__ not in _ARCHITECTURES or not is_lora:
            return False
        learning = (name for name, weight in plain.named_parameters() if weight.requires_grad)
        return (
            all(".layers." in name and ".lora_" in name for name in learning)
            and all(
                getattr(layer.self_attn, "sliding_window", None) is None
                and all(map(Projection.can_join, _linear_layers(layer)))
                for layer in plain.model.layers
            )
            # An adapter can also put a copy of its own in a norm's place.
            and not any(hasattr(module, "original_module") for module in plain.modules())
        )

    def token_cache(self) -> list[Tensor]:
        """The shapes of one token's keys and values in each layer."""
        one = self.norm.new_zeros(1, self.heads[1], 1, self.head_size)
        return [one] * (2 * len(self.layers))

    def snapshot(self) -> Self:
        """A quicker one, without gradients, for as long as the weights do not change."""
        layers = [
            replace(layer, **{name: getattr(layer, name).snapshot() for name in _PRODUCTS})
            for layer in self.layers
        ]
        return replace(self, layers=layers)

    def __call__(
        self, ids: Tensor, positions: Tensor, attend: Attend, recomputed_layers: int = 0
    ) -> Tensor:
        """The last state of each token, as (tokens, size)."""
        states, rotation = self.embed(ids), self.rotation(positions)
        for number, layer in enumerate(self.layers):
            step = partial(self.through, layer=layer, number=number, turn=rotation, attend=attend)
            states = without_graph(step, states) if number < recomputed_layers else step(states)
        return self.last_norm(states)

    def rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = (part[0, :, None] for part in self.rotary(self.norm, positions[None]))
        # With the sign here, swapping a head's halves is all that is left of their rotation.
        half = self.head_size // 2
        return cos, torch.cat([-sin[..., :half], sin[..., half:]], dim=-1)

    def last_norm(self, states: Tensor) -> Tensor:
        return self._normed(states, self.norm)

    def through(
        self, states: Tensor, layer: Layer, number: int, turn: tuple[Tensor, Tensor], attend: Attend
    ) -> Tensor:
        """One layer's output. `turn` is the tokens' `rotation`."""
        tokens, heads, (cos, sin) = len(states), self.heads, turn
        narrow = torch.bfloat16 if self.rounds and tokens >= _MANY_TOKENS else states.dtype
        qkv = layer.qkv(self._normed(states, layer.norms[0]).to(narrow)).to(states.dtype)
        qk, value = qkv.view(1, tokens, -1, self.head_size).split([sum(heads), heads[1]], dim=2)
        if layer.head_norms:
            parts = map(self._normed, qk.split(heads, dim=2), layer.head_norms)
            qk = torch.cat(list(parts), dim=2)
        qk = torch.addcmul(qk * cos, qk.roll(self.head_size // 2, dims=-1), sin)
        query, key = qk.transpose(1, 2).split(heads, dim=1)
        read = attend(number, query, key, value.transpose(1, 2), self.scale)
        states = states + layer.out(read.reshape(tokens, -1).to(narrow))
        gate, up = layer.gate_up(self._normed(states, layer.norms[1]).to(narrow)).chunk(2, dim=1)
        output: Tensor = states + layer.down(self.activation(gate) * up)
        return output

    def _normed(self, states: Tensor, weight: Tensor) -> Tensor:
        if not (states.is_cpu and states.dtype == torch.float32):
            return rms_norm(states, weight.shape, weight, self.epsilon)
        # A CPU has no fused kernel, and this takes half the passes, with less kept for learning.
        length: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        scale = length.square().div_(len(weight)).add_(self.epsilon).rsqrt_()
        return (states * scale).mul_(weight)


def _linear_layers(layer: Any) -> list[list[nn.Module]]:
    own, mlp = layer.self_attn, layer.mlp
    attention = [own.q_proj, own.k_proj, own.v_proj], [own.o_proj]
    return [*attention, [mlp.gate_proj, mlp.up_proj], [mlp.down_proj]]


def _fused(layer: Any, rounds: bool) -> Layer:
    qkv, out, gate_up, down = (Projection(own, rounds) for own in _linear_layers(layer))
    norms = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
    own = layer.self_attn
    head_norms = (own.q_norm.weight, own.k_norm.weight) if hasattr(own, "q_norm") else None
    return Layer(qkv, out, gate_up, down, norms, head_norms)
