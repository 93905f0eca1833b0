"""Attention in which each node of a prefix tree sees its ancestors and nothing else."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from parl.inference.masked_attention import additive_mask, fused_attention
from parl.models.packing import chain_length

# Queries that attend together. Fewer waste less on other branches; a GPU needs more to be busy.
_QUERIES = {"cpu": 96}
_QUERIES_ELSEWHERE = 1024
# For more keys than this, attention's weights would take too much memory to be written out.
_MOST_PLAIN_KEYS = 1024


class ChainAttention:
    """For sequences of one length, laid end to end."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        queries, keys, values = (
            states[0].unflatten(1, (-1, self._length)).transpose(0, 1)
            for states in (query, key, value)
        )
        return fused_attention(queries, keys, values, scale).transpose(1, 2).flatten(0, 1)[None]


class TreeAttention:
    """For nodes in depth-first order, of one tree or of several laid end to end.

    The chain before the first branch is plain causal attention. After it, a run of nodes can only
    see the ancestors of its first node, and itself. So the ancestor mask is kept in a piece for
    each run, and other branches' keys are never read.
    """

    def __init__(
        self,
        depths: Sequence[int],
        device: torch.device,
        dtype: torch.dtype,
        rounds: bool = False,
        known: int = 0,
    ) -> None:
        """With `rounds`, the runs attend in bfloat16. The first `known` nodes have no queries."""
        self._dtype = torch.bfloat16 if rounds else dtype
        self._attention = _plain_attention if rounds else fused_attention
        self._size = _QUERIES.get(device.type, _QUERIES_ELSEWHERE)
        chain = chain_length(depths)
        self._causal = 0 if known or (rounds and chain <= _MOST_PLAIN_KEYS) else chain
        first = known or self._causal
        visible: list[list[int]] = []
        path: list[int] = []
        ends = [len(depths)] * len(depths)  # the first later node that is not a descendant
        for node, depth in enumerate(depths):
            for left_behind in path[depth:]:
                ends[left_behind] = node
            if node >= first and (node - first) % self._size == 0:
                visible.append([*path[:depth], *range(node, min(node + self._size, len(depths)))])
            path[depth:] = [node]

        subtree_ends = torch.tensor(ends, device=device)
        runs = self._runs(torch.arange(known, len(depths), device=device)[:, None])
        self._keys = [torch.tensor(nodes, device=device) for nodes in visible]
        self.masks = []
        for queries, keys in zip(runs, self._keys, strict=True):
            hidden = (keys > queries) | (subtree_ends[keys] <= queries)
            self.masks.append(additive_mask(hidden, self._dtype))

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        outputs = []
        if self._causal:
            queries, keys, values = (states[:, :, : self._causal] for states in (query, key, value))
            outputs.append(fused_attention(queries, keys, values, scale).to(self._dtype))
        if self._keys:
            # One gather for all the runs, so that their gradients are also added up at once.
            nodes, sizes = torch.cat(self._keys), list(map(len, self._keys))
            seen = (
                states.to(self._dtype).index_select(2, nodes).split(sizes, 2)
                for states in (key, value)
            )
            runs = zip(self._runs(query.to(self._dtype)), *seen, self.masks, strict=True)
            outputs += [self._attention(q, k, v, scale, mask) for q, k, v, mask in runs]
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1)

    def _runs(self, by_node: Tensor) -> Sequence[Tensor]:
        branches = by_node[..., self._causal :, :]
        return branches.split(self._size, dim=-2) if branches.numel() else ()


def _plain_attention(
    query: Tensor, key: Tensor, value: Tensor, scale: Any, mask: Tensor | None = None
) -> Tensor:
    """On a CPU these products are twice as fast in bfloat16. The fused kernel's are no faster."""
    if key.shape[2] > _MOST_PLAIN_KEYS:
        return fused_attention(query, key, value, scale, mask)
    (_, heads, tokens, size), key_heads = query.shape, key.shape[1]
    scores = (query * scale).reshape(key_heads, -1, size) @ key.squeeze(0).mT
    weights: Tensor = (scores.view(heads, tokens, -1) + mask).softmax(dim=-1)
    return (weights.view_as(scores) @ value.squeeze(0)).view(1, heads, tokens, -1)
