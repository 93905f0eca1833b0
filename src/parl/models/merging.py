"""Folding an adapter into its base's weights, so that the network computes what it did."""

from typing import Any

import torch
from torch import Tensor, nn

from parl.errors import ParlError

_PROBE_TOKENS = 16
_MOST_GAP = 0.01  # in log-probs; float32 rounds far less


def merge_adapter(adapted: Any, name: str) -> Any:
    """For a float32 network on the CPU, which shares its weights with no other network."""
    try:
        before = _probe(adapted.eval())
        was_tied = _untie(adapted)
        network = adapted.merge_and_unload()
        gap = float((_probe(network) - before).abs().max())
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise ParlError(f"the adapter {name} cannot be merged into its base: {error}") from None
    if not gap <= _MOST_GAP:
        raise ParlError(
            f"the adapter {name} cannot be merged into its base: that would change the model's "
            f"log-probs by {gap:.2g}"
        )
    head, embedding = network.get_output_embeddings(), network.get_input_embeddings()
    if was_tied and torch.equal(head.weight, embedding.weight):
        head.weight = embedding.weight
        _say_tied(network, True)
    return network


def _untie(network: Any) -> bool:
    """Merging writes into a layer's weight, and so into every other layer that has the same."""
    seen = set()
    for layer in network.modules():
        for key, weight in list(layer.named_parameters(recurse=False)):
            if weight.data_ptr() in seen:
                setattr(layer, key, nn.Parameter(weight.detach().clone(), weight.requires_grad))
            seen.add(weight.data_ptr())
    was_tied = bool(getattr(network.config, "tie_word_embeddings", False))
    _say_tied(network, False)
    return was_tied


def _say_tied(network: Any, is_tied: bool) -> None:
    for config in (network.config, network.config.get_text_config()):
        config.tie_word_embeddings = is_tied


@torch.no_grad()
def _probe(network: Any) -> Tensor:
    last = network.config.get_text_config().vocab_size - 1
    ids = torch.linspace(0, last, _PROBE_TOKENS).long()[None]
    logits: Tensor = network(input_ids=ids, use_cache=False).logits
    return logits.log_softmax(dim=-1)
