"""Activation checkpointing. transformers' own needs training mode, which turns dropout on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint


@contextmanager
def recomputing_layers(network: Any, count: int, is_plain: bool) -> Iterator[None]:
    """The first `count` layers keep only their input, and run again in the backward pass.

    Plain layers pass on nothing but their hidden states, so their first pass can do without a
    graph. A graph's many small allocations would pin the heap between the freed activations.
    """
    from transformers import GradientCheckpointingLayer

    modules = network.modules() if torch.is_grad_enabled() else ()
    layers: list[Any] = [m for m in modules if isinstance(m, GradientCheckpointingLayer)]
    layers = layers[:count]
    wrap: Any = without_graph if is_plain else partial(checkpoint, use_reentrant=False)
    for layer in layers:
        layer.forward = partial(wrap, layer.forward)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def without_graph(forward: Callable[..., Any], states: Tensor, *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(states, *args, **kwargs)
    # Under a frozen embedding the first input needs no gradient, and its layer would get none.
    states = states if states.requires_grad else states.detach().requires_grad_()
    return checkpoint(partial(forward, **kwargs), states, *args, use_reentrant=True)
