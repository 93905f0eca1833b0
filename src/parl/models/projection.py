"""Frozen linear layers that read the same rows, with their LoRA adapters, as one product."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from parl.models.cpu import OneDnnLinear, can_pack, plus_frozen, times_float32, times_frozen

# By the first of their weights, so that the models around one base share these too.
_JOINED = WeakTensorKeyDictionary()


class Projection:
    """Its output is the layers' outputs side by side. Either all have an adapter, or none."""

    def __init__(self, layers: Sequence[Any], rounds: bool) -> None:
        bases = [getattr(layer, "base_layer", layer) for layer in layers]
        self._weight, self.is_packed = _joined([base.weight for base in bases])
        self.width, self._rounds = len(self._weight), rounds
        self._is_onednn = any(isinstance(base, OneDnnLinear) for base in bases)
        self._biases = [base.bias for base in bases if base.bias is not None]
        self._adapted = [layer for layer in layers if hasattr(layer, "base_layer")]
        self._kept: dict[torch.dtype, tuple[Tensor, Tensor]] | None = None

    @staticmethod
    def can_join(layers: Sequence[Any]) -> bool:
        bases = [getattr(layer, "base_layer", layer) for layer in layers]
        return (
            len({hasattr(layer, "base_layer") for layer in layers}) == 1
            and all(getattr(layer, "is_fused", type(layer) in _LINEAR) for layer in layers)
            and all(type(base) in _LINEAR for base in bases)
            and len({base.bias is None for base in bases}) == 1
        )

    @property
    def learns(self) -> bool:
        return any(own.requires_grad for layer in self._adapted for own in layer.parameters())

    def snapshot(self) -> Self:
        """For as long as the adapters do not change: it joins and casts them only once."""
        fixed = copy.copy(self)
        fixed._kept = {}
        return fixed

    def __call__(self, rows: Tensor) -> Tensor:
        if not self._adapted:
            output = self._frozen(rows)
        elif rows.dtype == torch.float32:
            down, up = self._adapter(rows.dtype)
            output = self._frozen(rows).addmm_(rows @ down, up)
        else:
            # Added to a product that has been rounded, a small update would be rounded away.
            down, up = self._adapter(rows.dtype)
            update, weight = rows @ down @ up, self._weight
            if self.is_packed:
                output = plus_frozen(update, rows, weight)
            else:
                output = update.addmm_(rows, weight.to(rows.dtype).T)
        return output.add_(torch.cat(self._biases)) if self._biases else output

    def known(self, rows: Tensor, output: Tensor | None) -> Tensor:
        """A call whose `output` is at hand, or is not needed, so that only gradients are left."""
        output = rows.new_zeros(()).expand(len(rows), self.width) if output is None else output
        down, up = self._adapter(rows.dtype) if self._adapted else (None, None)
        result: Tensor = _Known.apply(rows, down, up, self._weight, output)  # type: ignore[no-untyped-call]
        return result

    def _frozen(self, rows: Tensor) -> Tensor:
        if self.is_packed:
            return times_frozen(rows, self._weight, self._rounds)
        if self._is_onednn and rows.dtype == self._weight.dtype == torch.float32:
            return times_float32(rows, self._weight)
        return nn.functional.linear(rows, self._weight.to(rows.dtype))

    def _adapter(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        if self._kept and dtype in self._kept:
            return self._kept[dtype]
        downs, ups = [], []
        for layer in self._adapted:
            ((name, scale),) = layer.scaling.items()
            downs.append(layer.lora_A[name].weight.T)
            ups.append(layer.lora_B[name].weight.T * scale)
        adapter = torch.cat(downs, dim=1).to(dtype), torch.block_diag(*ups).to(dtype)
        if self._kept is not None:
            self._kept[dtype] = adapter
        return adapter


class _Known(torch.autograd.Function):
    """The gradients of rows · (weightᵀ + down · up), with the weight frozen."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, down: Any, up: Any, weight: Tensor, output: Tensor) -> Any:
        ctx.save_for_backward(rows, down, up, weight)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, down, up, weight = ctx.saved_tensors
        for_rows = gradient @ weight.to(gradient.dtype) if ctx.needs_input_grad[0] else None
        if down is None:
            return for_rows, None, None, None, None
        for_middle = gradient @ up.T
        if for_rows is not None:
            for_rows.addmm_(for_middle, down.T)
        return for_rows, rows.T @ for_middle, (rows @ down).T @ gradient, None, None


_LINEAR = (nn.Linear, OneDnnLinear)


def _joined(weights: list[Tensor]) -> tuple[Tensor, bool]:
    """The weights become views of the result, which so takes no more memory."""
    # peft replaces the base's weights when it loads some adapters, such as PiSSA's.
    if weights[0] not in _JOINED or _JOINED[weights[0]][0] != _addresses(weights):
        # A layer that was too small to stay in bfloat16 has been widened from it.
        narrowest = min((weight.dtype for weight in weights), key=lambda dtype: dtype.itemsize)
        joined = torch.cat([weight.detach().to(narrowest) for weight in weights])
        for weight, part in zip(weights, joined.split(list(map(len, weights))), strict=True):
            if weight.dtype == narrowest:
                weight.data = part
        _JOINED[weights[0]] = _addresses(weights), (joined, can_pack(joined))
    known: tuple[Tensor, bool] = _JOINED[weights[0]][1]
    return known


def _addresses(weights: list[Tensor]) -> list[int]:
    return [weight.data_ptr() for weight in weights]
