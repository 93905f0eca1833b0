"""Large float32 linear layers on oneDNN.

PyTorch's x86 builds send float32 products to MKL. oneDNN ships in the same builds, and on an AMD
processor with AVX-512 is about twice as fast, for whole prompts and for a batch of single tokens.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from parl.models.cpu.half_weights import can_pack, times_frozen
from parl.models.cpu.support import has_kernels, times_transposed

# Below this a product is too short to repay oneDNN for preparing each new shape.
_MIN_WEIGHTS = 100_000
# Up to this many rows the weight is streamed as it lies, and the rows are packed instead.
_STREAMING_ROWS = 64


def use_onednn(network: nn.Module) -> None:
    """Replace the large linear layers by ones with the same parameters and the same results."""
    for parent, name, layer in _large_layers(network):
        if _is_cpu_float32(layer.weight):
            setattr(parent, name, OneDnnLinear(layer))


def widen_frozen(network: nn.Module, rounds: bool = False) -> None:
    """Make a frozen network on the CPU compute in float32, whatever its weights were read as.

    Most checkpoints are bfloat16. Their large layers stay so, which changes no result. With
    `rounds`, those layers multiply in bfloat16.
    """
    uses = Counter(id(weight) for _, weight in network.named_parameters(remove_duplicate=False))
    narrow = set()
    for parent, name, layer in _large_layers(network):
        weight, is_packed = layer.weight, can_pack(layer.weight)
        setattr(parent, name, OneDnnLinear(layer, is_packed, rounds))
        if is_packed and uses[id(weight)] == 1:
            narrow.add(id(weight))
    for parameter in network.parameters():
        # Copied either way, which lets go of the mapped file.
        dtype = parameter.dtype if id(parameter) in narrow else torch.float32
        parameter.data = parameter.data.to(dtype, copy=True)


def _large_layers(network: nn.Module) -> list[tuple[nn.Module, str, nn.Linear]]:
    if not has_kernels():
        return []
    return [
        (parent, name, layer)
        for parent in network.modules()
        for name, layer in parent.named_children()
        if type(layer) is nn.Linear and layer.weight.numel() >= _MIN_WEIGHTS
    ]


class OneDnnLinear(nn.Linear):
    def __init__(self, layer: nn.Linear, is_packed: bool = False, rounds: bool = False) -> None:
        super().__init__(layer.in_features, layer.out_features, bias=False, device="meta")
        self.weight, self.bias, self.training = layer.weight, layer.bias, layer.training
        self._is_packed, self._rounds = is_packed, rounds

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu"):
            return nn.functional.linear(input, self.weight, self.bias)
        if not (_is_cpu_float32(input) and input.numel()):
            return nn.functional.linear(input, self.weight.to(input.dtype), self.bias)
        rows = input.reshape(-1, self.in_features)
        if self._is_packed:
            output = times_frozen(rows, self.weight, self._rounds)
        else:
            output = times_float32(rows, self.weight)
        if self.bias is not None:
            output = output + self.bias
        # Not a view if it need not be: autograd copies a view that is then changed in place.
        return output if input.dim() == 2 else output.view(*input.shape[:-1], -1)


def times_float32(rows: Tensor, weight: Tensor) -> Tensor:
    """rows · weightᵀ"""
    multiply = _Product.apply if torch.is_grad_enabled() else _forward
    product: Tensor = multiply(rows, weight)
    return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        return _forward(rows, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        for_rows = times_transposed(gradient, weight.T) if ctx.needs_input_grad[0] else None
        for_weight = times_transposed(gradient.T, rows.T) if ctx.needs_input_grad[1] else None
        return for_rows, for_weight


def _forward(rows: Tensor, weight: Tensor) -> Tensor:
    if len(rows) <= _STREAMING_ROWS:
        return times_transposed(weight, rows.contiguous()).T.contiguous()
    return times_transposed(rows, weight)


def _is_cpu_float32(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32
