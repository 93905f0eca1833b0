"""What a transformers model can be asked to do beyond a plain forward pass."""

from typing import Any

from transformers import DynamicCache, DynamicLayer


def takes_any_mask(network: Any) -> bool:
    """Whether a 4-D mask and `position_ids` alone decide what each token sees.

    A window would have to be part of the mask, and no mask holds back a recurrent state.
    """
    config = network.config.get_text_config()
    return (
        all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)
        # Eager attention may do more than a mask and a scale, and so may older models.
        and config._attn_implementation == "sdpa"
        and network.is_backend_compatible()
    )


def without_wrapper(network: Any) -> Any:
    """The transformers model inside a peft model. Its layers still hold the adapter."""
    return network.get_base_model() if hasattr(network, "get_base_model") else network
