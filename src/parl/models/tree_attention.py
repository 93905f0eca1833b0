"""Attention in which each node of a prefix tree sees its ancestors and nothing else."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from parl.engines.local.masked_attention import additive_mask, causal_attention, masked_attention

# Queries that attend together. Fewer waste less on other branches; a GPU needs more to be busy.
_QUERIES = {"cpu": 96}
_QUERIES_ELSEWHERE = 1024


class TreeAttention:
    """For nodes in depth-first order, of one tree or of several laid end to end.

    The trunk, which is all before the first branch, is plain causal attention. After it, a run of
    nodes can only see the ancestors of its first node, and itself. So the ancestor mask is kept in
    a piece for each run, and other branches' keys are never read.
    """

    def __init__(self, depths: Sequence[int], device: torch.device, dtype: torch.dtype) -> None:
        self._size = _QUERIES.get(device.type, _QUERIES_ELSEWHERE)
        self._trunk = next(node for node, depth in enumerate([*depths, -1]) if depth != node)
        visible: list[list[int]] = []
        path: list[int] = []
        ends = [len(depths)] * len(depths)  # the first later node that is not a descendant
        for node, depth in enumerate(depths):
            for left_behind in path[depth:]:
                ends[left_behind] = node
            if node >= self._trunk and (node - self._trunk) % self._size == 0:
                visible.append([*path[:depth], *range(node, min(node + self._size, len(depths)))])
            path[depth:] = [node]

        subtree_ends = torch.tensor(ends, device=device)
        runs = self._runs(torch.arange(len(depths), device=device)[:, None])
        self._keys = [torch.tensor(nodes, device=device) for nodes in visible]
        self.masks = []
        for queries, keys in zip(runs, self._keys, strict=True):
            hidden = (keys > queries) | (subtree_ends[keys] <= queries)
            self.masks.append(additive_mask(hidden, dtype))

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        queries, keys, values = (states[:, :, : self._trunk] for states in (query, key, value))
        outputs = [causal_attention(queries, keys, values, scale).transpose(1, 2)]
        for queries, nodes, mask in zip(self._runs(query), self._keys, self.masks, strict=True):
            keys, values = key.index_select(2, nodes), value.index_select(2, nodes)
            outputs.append(masked_attention(queries, keys, values, mask, scale).transpose(1, 2))
        return torch.cat(outputs, dim=1)

    def _runs(self, by_node: Tensor) -> Sequence[Tensor]:
        branches = by_node[..., self._trunk :, :]
        return branches.split(self._size, dim=-2) if branches.numel() else ()
