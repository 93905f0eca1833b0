"""What the sampler computed, kept for the learner, which has the same weights.

The sampler's passes serve as the forward pass of activation checkpointing. Each layer's input is
kept, and the learner goes back through the layers, rebuilding one layer's graph at a time. The
products within a layer are kept too while there is room, and then only their gradients cost time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from parl.inference.architecture import Attend
from parl.inference.attention_plan import Span
from parl.inference.blocks import BLOCK
from parl.models.fused_llama import FusedLlama
from parl.models.packing import Tree
from parl.models.projection import Projection
from parl.models.tree_attention import TreeAttention

# Fixed, so that a run's numbers do not depend on how much memory is free.
_STATE_BYTES, _PRODUCT_BYTES = 1024 << 20, 640 << 20
# A layer's last product is only added to its output, which is the next layer's input.
_KEPT_PRODUCTS = ("qkv", "out", "gate_up")
_ROOT = -1


class Tape:
    """A sampling pass that gives each token a row, by which its prefix finds it again."""

    def __init__(
        self, model: FusedLlama, head: Callable[[Tensor], Tensor], version: int, is_lean: bool
    ) -> None:
        """With `is_lean`, it keeps no products."""
        self.version = version
        self._model, self._snapshot, self._head = model, model.snapshot(), head
        depth, first = len(model.layers), model.layers[0]
        # Rows take memory only once they are written.
        tokens = _STATE_BYTES // ((depth + 1) * model.norm.nbytes)
        self._states = model.norm.new_empty(depth + 1, tokens, len(model.norm))
        widths, dtype = [getattr(first, name).width for name in _KEPT_PRODUCTS], model.tape_dtype
        tokens = 0 if is_lean else _PRODUCT_BYTES // (depth * sum(widths) * dtype.itemsize)
        self._products = [torch.empty(depth, tokens, width, dtype=dtype) for width in widths]
        self._row_after: dict[tuple[int, int], int] = {}  # by the row before, and the token
        self._row_in_slot: dict[int, int] = {}  # of the sampler's cache
        self._start = self._end = 0  # the rows of the latest pass

    def stop(self) -> None:
        self._end = self._states.shape[1]

    def expect(self, spans: Sequence[Span], ids: Sequence[int]) -> None:
        self._start, self._end = self._end, self._end + len(ids)
        if self._end > self._states.shape[1]:
            return
        rows = enumerate(ids, start=self._start)
        for span in spans:
            block, place = divmod(span.start - 1, BLOCK)
            before = self._row_in_slot[span.blocks[block] * BLOCK + place] if span.start else _ROOT
            for slot, (row, token) in zip(span.slots(BLOCK), rows, strict=False):
                before = self._row_in_slot[slot] = self._row_after.setdefault((before, token), row)

    def __call__(self, ids: Tensor, positions: Tensor, kept: Tensor, attend: Attend) -> Tensor:
        model, rows = self._snapshot, slice(self._start, self._end)
        if self._end > self._states.shape[1]:
            return self._head(model(ids, positions, attend)[kept])

        def keeping(product: Projection, room: Tensor, states: Tensor) -> Tensor:
            output = product(states)
            room.copy_(output[: len(room)])
            return output

        states, rotation = model.embed(ids), model.rotation(positions)
        for number, layer in enumerate(model.layers):
            self._states[number, rows] = states
            products: dict[str, Any] = {
                name: partial(keeping, getattr(layer, name), store[number, rows])
                for name, store in zip(_KEPT_PRODUCTS, self._products, strict=True)
            }
            states = model.through(states, replace(layer, **products), number, rotation, attend)
        self._states[-1, rows] = states
        return self._head(model.last_norm(states[kept]))

    def rows_of(self, batch: Sequence[Tree]) -> list[int] | None:
        """Each node's row, if the tape has them all."""
        rows = []
        for tree in batch:
            path = [_ROOT]
            for token, depth in zip(tree.ids, tree.depths, strict=True):
                if (row := self._row_after.get((path[depth], token))) is None:
                    return None
                path[depth + 1 :] = [row]
                rows.append(row)
        return rows

    def replay(self, numbers: list[int], depths: list[int]) -> Iterator[Tensor]:
        """The states of these rows, once. Backpropagate to them before asking for more."""
        model, rows = self._model, torch.tensor(numbers)
        states = self._states[-1].index_select(0, rows).requires_grad_()
        yield model.last_norm(states)

        room = self._products[0].shape[1]
        lost = (rows >= room).nonzero()[:, 0]

        def recalled(product: Projection, store: Tensor, states: Tensor) -> Tensor:
            if len(lost) == len(rows):
                return product(states)
            output = store.index_select(0, rows.clamp(max=room - 1)).to(states.dtype)
            if len(lost):
                with torch.no_grad():
                    output[lost] = product(states[lost])
            return product.known(states, output)

        rotation = model.rotation(torch.tensor(depths))
        attend = TreeAttention(depths, rows.device, states.dtype, model.rounds)
        lowest = next(number for number, layer in enumerate(model.layers) if layer.learns)
        for number in reversed(range(lowest, len(model.layers))):
            layer, gradient = model.layers[number], states.grad
            products: dict[str, Any] = {
                name: partial(recalled, getattr(layer, name), store[number])
                for name, store in zip(_KEPT_PRODUCTS, self._products, strict=True)
            }
            layer = replace(layer, **products, down=partial(layer.down.known, output=None))
            states = self._states[number].index_select(0, rows).requires_grad_(number > lowest)
            torch.autograd.backward(
                model.through(states, layer, number, rotation, attend), gradient
            )
