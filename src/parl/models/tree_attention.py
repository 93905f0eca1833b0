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
# Runs attend in one batch, which keeps more cores busy, while padding adds no more than this.
_MOST_PADDING = 0.15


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
        self._keys: list[Tensor] = []
        self.masks: list[Tensor] = []  # each batch's, as (runs, 1, queries, keys)
        for runs in _batches(visible, is_last_whole=(len(depths) - first) % self._size == 0):
            longest, count = max(map(len, runs)), min(len(runs) * self._size, len(depths) - first)
            keys = torch.tensor([run + [-1] * (longest - len(run)) for run in runs], device=device)
            queries = torch.arange(first, first + count, device=device).view(len(runs), 1, -1, 1)
            seen = keys[:, None, None]
            hidden = (seen < 0) | (seen > queries) | (subtree_ends[seen] <= queries)
            self._keys.append(keys.clamp(min=0).view(-1))
            self.masks.append(additive_mask(hidden, self._dtype))
            first += count

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        counts = [len(mask) * mask.shape[2] for mask in self.masks]
        chain, *queries = query[0].transpose(0, 1).split([self._causal, *counts])
        outputs = []
        if self._causal:
            keys, values = (states[:, :, : self._causal] for states in (key, value))
            outputs.append(fused_attention(chain.transpose(0, 1)[None], keys, values, scale))
        if self._keys:
            # One gather for all the runs, so that their gradients are also added up at once.
            nodes, sizes = torch.cat(self._keys), list(map(len, self._keys))
            seen = (
                states[0].transpose(0, 1).to(self._dtype).index_select(0, nodes).split(sizes)
                for states in (key, value)
            )
            for *parts, mask in zip(queries, *seen, self.masks, strict=True):
                q, k, v = (part.unflatten(0, (len(mask), -1)).transpose(1, 2) for part in parts)
                outputs.append(self._attention(q.to(self._dtype), k, v, scale, mask))
        by_token = (output.transpose(1, 2).flatten(0, 1).to(self._dtype) for output in outputs)
        return torch.cat(list(by_token))[None]


def _batches(runs: list[list[int]], is_last_whole: bool) -> list[list[list[int]]]:
    """Neighbours that see about as many keys, and have as many queries."""
    batches: list[list[list[int]]] = []
    for number, run in enumerate(runs, start=1):
        sizes = [*map(len, batches[-1] if batches else ()), len(run)]
        is_alike = len(sizes) * max(sizes) <= (1 + _MOST_PADDING) * sum(sizes)
        if batches and is_alike and (number < len(runs) or is_last_whole):
            batches[-1].append(run)
        else:
            batches.append([run])
    return batches


def _plain_attention(
    query: Tensor, key: Tensor, value: Tensor, scale: Any, mask: Tensor | None = None
) -> Tensor:
    """On a CPU these products are twice as fast in bfloat16. The fused kernel's are no faster."""
    if key.shape[2] > _MOST_PLAIN_KEYS:
        return fused_attention(query, key, value, scale, mask)
    runs, heads, tokens, size = query.shape
    scores = (query * scale).reshape(runs, key.shape[1], -1, size) @ key.mT
    weights: Tensor = (scores.view(runs, heads, tokens, -1) + mask).softmax(dim=-1)
    return (weights.view_as(scores) @ value).view(runs, heads, tokens, -1)
