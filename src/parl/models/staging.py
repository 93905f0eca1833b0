"""A prefix tree in stages: its trunk once, and then a few branches at a time.

Only the trunk's and one stage's activations are held. The branches
add their gradients to the trunk's keys and values, and the trunk's backward pass comes last.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from parl.models.fused_llama import FusedLlama
from parl.models.packing import Tree, chain_length
from parl.models.tree_attention import TreeAttention

# Enough for a CPU's products to reach their full rate.
_LEAST_STAGE_TOKENS = 288
# Branches that begin alike for longer than this stay in one stage.
_MOST_REPEATED_TOKENS = 32
# A stage attends under masks, so a long one takes more memory than the tree in one piece.
_LONGEST_STAGE = 1024


@dataclass(frozen=True)
class Stage:
    """A segment of a tree's nodes, after those of its ancestors that the trunk lacks."""

    ancestors: list[int]
    start: int
    end: int

    @property
    def nodes(self) -> list[int]:
        return [*self.ancestors, *range(self.start, self.end)]


def stages_of(depths: Sequence[int]) -> list[Stage]:
    """The first is the trunk, which ends where the first sequence parts from the second.

    A tree that would not gain is one stage.
    """
    whole = [Stage([], 0, len(depths))]
    if (chain := chain_length(depths)) == len(depths) or not (trunk := depths[chain]):
        return whole
    stages = [Stage([], 0, trunk), Stage([], trunk, len(depths))]
    path: list[int] = []
    for node, depth in enumerate(depths):
        is_due = min(node - stages[-1].start, len(depths) - node) >= _LEAST_STAGE_TOKENS
        if is_due and depth < len(path):
            ancestors = path[bisect_left(path, trunk) : depth]
            if len(ancestors) <= _MOST_REPEATED_TOKENS:
                stages[-1:] = replace(stages[-1], end=node), Stage(ancestors, node, len(depths))
        path[depth:] = [node]
    is_fine = all(len(stage.nodes) <= _LONGEST_STAGE for stage in stages[1:])
    return stages if is_fine and len(stages) > 2 else whole


def staged_states(
    layers: FusedLlama,
    tree: Tree,
    stages: Sequence[Stage],
    device: torch.device,
    dtype: torch.dtype,
) -> Iterator[Tensor]:
    """Each stage's states. Backpropagate from one before asking for the next."""
    ids, positions = (torch.tensor(numbers, device=device) for numbers in (tree.ids, tree.depths))
    trunk, computed = stages[0].end, []
    attention = TreeAttention(tree.depths[:trunk], device, dtype, layers.rounds)

    def recording(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        computed.extend([key.contiguous(), value.contiguous()])  # views would keep the queries
        return attention(layer, query, key, value, scale)

    def after_trunk(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        pairs = zip(leaves[2 * layer : 2 * layer + 2], (key, value), strict=True)
        keys, values = (torch.cat(pair, dim=2) for pair in pairs)
        return attention(layer, query, keys, values, scale)

    states = layers(ids[:trunk], positions[:trunk], recording)
    computed.append(states)
    leaves = [tensor.detach().requires_grad_(tensor.requires_grad) for tensor in computed]
    yield leaves[-1]
    for stage in stages[1:]:
        nodes = stage.nodes
        depths = tree.depths[:trunk] + [tree.depths[node] for node in nodes]
        attention = TreeAttention(depths, device, dtype, layers.rounds, known=trunk)
        yield layers(ids[nodes], positions[nodes], after_trunk)[len(stage.ancestors) :]
    pairs = zip(computed, leaves, strict=True)
    roots = [(root, leaf.grad) for root, leaf in pairs if leaf.grad is not None]
    torch.autograd.backward([root for root, _ in roots], [gradient for _, gradient in roots])
