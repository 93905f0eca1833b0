"""LoRA layers that add their update in place.

peft writes the update out, scales it and adds it: three passes over each layer's output, which on a
small model cost about as much as the products do.
"""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn


def fuse_lora(network: nn.Module) -> None:
    """Only the forward pass changes, so peft still saves, loads and merges the adapter."""
    for layer in network.modules():
        if type(layer) is lora.Linear and len(layer.r) == 1 and _is_plain(layer):
            layer.__class__ = FusedLoraLinear


class FusedLoraLinear(lora.Linear):
    is_fused = True  # for those who would rather not import peft to ask

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        ((name, scale),) = self.scaling.items()
        down: Any = self.lora_A[name].weight
        up: Any = self.lora_B[name].weight
        is_autocast = torch.is_autocast_enabled(x.device.type)
        if is_autocast or args or kwargs or self.training or self.disable_adapters or self.merged:
            return super().forward(x, *args, **kwargs)
        rows = x.reshape(-1, x.shape[-1])
        output: Tensor = self.base_layer(rows)
        if down.dtype != rows.dtype:  # far fewer numbers to cast than the rows have
            down, up = down.to(rows.dtype), up.to(rows.dtype)
        output.addmm_(nn.functional.linear(rows, down), up.T, alpha=scale)
        return output.view(*x.shape[:-1], -1)


def _is_plain(layer: lora.Linear) -> bool:
    return not layer.lora_variant and not any(layer.lora_bias.values())
