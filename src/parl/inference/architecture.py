"""What a transformers model can be asked to do beyond a plain forward pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

# Given a layer's number, its queries, keys and values as (1, heads, tokens, size), and the scale;
# returns (1, tokens, heads, size).
Attend = Callable[[int, Tensor, Tensor, Tensor, Any], Tensor]

_EXTRA_TERMS = ("sliding_window", "softcap", "s_aux", "position_bias")


def probe_attention(network: Any) -> list[Tensor] | None:
    """One token's keys and values in each layer, or None if our own attention would be wrong.

    It is right if every layer attends once, to all earlier tokens, with nothing but a scale. A
    window would have to be part of every mask, and no mask holds back a recurrent state.
    """
    from transformers import DynamicCache, DynamicLayer

    config = network.config.get_text_config()
    layers = DynamicCache(config=config).layers
    if (
        any(type(layer) is not DynamicLayer for layer in layers)
        or config._attn_implementation != "sdpa"
        or not network.is_backend_compatible()
    ):
        return None
    order: list[int] = []
    states: list[Tensor] = []

    def record(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        order.append(layer)
        states.extend([key.to(value.dtype), value])
        return value.new_zeros(1, 1, query.shape[1], value.shape[3])

    token = torch.zeros(1, 1, dtype=torch.long, device=network.device)
    try:
        with torch.no_grad(), own_attention(network):
            network(input_ids=token, use_cache=False, attend=record)
    except NotImplementedError:
        return None
    return states if order == list(range(len(layers))) else None


def without_wrapper(network: Any) -> Any:
    """The transformers model inside a peft model. Its layers still hold the adapter."""
    return network.get_base_model() if hasattr(network, "get_base_model") else network


@contextmanager
def own_attention(network: Any) -> Iterator[None]:
    """While this lasts, the network builds no mask and calls the `Attend` given as `attend=`."""
    from transformers import AttentionInterface

    AttentionInterface.register("parl", _call_attend)
    config = network.config.get_text_config()
    usual, config._attn_implementation = config._attn_implementation, "parl"
    try:
        yield
    finally:
        config._attn_implementation = usual


def _call_attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    extras = [attention_mask, *map(options.get, _EXTRA_TERMS)]
    if "attend" not in options or any(extra is not None for extra in extras):
        raise NotImplementedError("this layer needs more than plain attention")
    attend: Attend = options["attend"]
    return attend(module.layer_idx, query, key, value, options.get("scaling")), None
