"""Bringing recurrent states of shape (B, H, K, K) to one shape, and making one state of many."""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from parl.errors import UsageError

FusionMode = Literal["weighted_sum", "gated", "concat_project"]
_SUMMARY_SIZE = 8


class AlignmentProjection(nn.Module):
    """A learned linear map between recurrent states (B, H, K, K) of different sizes.

    It mixes the heads, then each head's values and keys. At equal sizes it starts as the identity.

    Args:
        source_num_heads: H of the input.
        source_head_size: K of the input.
        target_num_heads: H of the output.
        target_head_size: K of the output.

    Example:
        >>> import torch
        >>> from parl.router import AlignmentProjection
        >>> AlignmentProjection(2, 4, 3, 8)(torch.randn(5, 2, 4, 4)).shape
        torch.Size([5, 3, 8, 8])
    """

    def __init__(
        self,
        source_num_heads: int,
        source_head_size: int,
        target_num_heads: int,
        target_head_size: int,
    ) -> None:
        super().__init__()
        self._source = source_num_heads, source_head_size, source_head_size
        self.heads = nn.Parameter(_even_map(target_num_heads, source_num_heads))
        within = _even_map(target_head_size, source_head_size)
        self.values = nn.Parameter(within.repeat(target_num_heads, 1, 1))
        self.keys = nn.Parameter(within.repeat(target_num_heads, 1, 1))

    def forward(self, state: Tensor) -> Tensor:
        """Map a batch of states from the source's shape to the target's."""
        _check_shape(state, self._source)
        mixed = torch.einsum("gh,bhvk->bgvk", self.heads, state)
        mixed = torch.einsum("gwv,bgvk->bgwk", self.values, mixed)
        return torch.einsum("glk,bgwk->bgwl", self.keys, mixed)


class RWKVStateFusion(nn.Module):
    """A learned merge of several agents' recurrent states (B, H, K, K) into one.

    Args:
        num_heads: H of every state.
        head_size: K of every state.
        num_agents: The number of states.
        mode: "weighted_sum" weighs the agents by what their states hold, for each row and head.
            "gated" has one learned weight for each agent. "concat_project" is a linear map of all
            the states, factored as an `AlignmentProjection` for each, which starts as their sum.

    Example:
        >>> import torch
        >>> from parl.router import RWKVStateFusion
        >>> fusion = RWKVStateFusion(num_heads=2, head_size=4, num_agents=3, mode="gated")
        >>> fusion([torch.randn(5, 2, 4, 4) for _ in range(3)]).shape
        torch.Size([5, 2, 4, 4])
    """

    def __init__(
        self, num_heads: int, head_size: int, num_agents: int, mode: FusionMode = "weighted_sum"
    ) -> None:
        super().__init__()
        if mode not in get_args(FusionMode):
            raise UsageError(f"mode must be one of {', '.join(get_args(FusionMode))}: {mode!r}")
        self.num_heads, self.head_size = num_heads, head_size
        self.num_agents, self.mode = num_agents, mode
        if mode == "weighted_sum":
            self.summary = nn.Linear(head_size**2, _SUMMARY_SIZE, bias=False)
            self.query = nn.Parameter(torch.zeros(num_heads, _SUMMARY_SIZE))
        elif mode == "gated":
            self.gates = nn.Parameter(torch.zeros(num_agents))
        else:
            shape = num_heads, head_size
            self.maps = nn.ModuleList(
                AlignmentProjection(*shape, *shape) for _ in range(num_agents)
            )

    def forward(self, states: Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
        """Merge the states.

        Args:
            states: One for each agent.
            mask: (B, N), which agents count in each row. A row with none gets zeros. Several
                masks (G, B, N) give as many results, for little more work than one.
        """
        if len(states) != self.num_agents:
            raise UsageError(f"expected {self.num_agents} states, not {len(states)}")
        for state in states:
            _check_shape(state, (self.num_heads, self.head_size, self.head_size))
        stacked = torch.stack(list(states), dim=1)
        rows, agents, heads = stacked.shape[:3]
        counts = stacked.new_ones(rows, agents).bool() if mask is None else mask.bool()
        if counts.shape[-2:] != (rows, agents):
            raise UsageError(f"the mask must be ({rows}, {agents}), not {tuple(counts.shape)}")
        is_used = counts.any(dim=tuple(range(counts.ndim - 2))) if counts.ndim > 2 else counts
        stacked = stacked.where(is_used[..., None, None, None], 0)  # so not even a NaN gets in
        counts = counts[..., None].expand(*counts.shape, heads)
        if self.mode == "concat_project":
            parts = [each(state) for each, state in zip(self.maps, stacked.unbind(1), strict=True)]
            stacked, weights = torch.stack(parts, dim=1), counts.to(stacked.dtype)
        else:
            logits = self._logits(stacked).where(counts, torch.finfo(stacked.dtype).min)
            weights = logits.softmax(dim=-2) * counts
        return torch.einsum("...bnh,bnhvk->...bhvk", weights, stacked)

    def _logits(self, stacked: Tensor) -> Tensor:
        if self.mode == "gated":
            return self.gates[:, None]
        return (stacked.flatten(3) * (self.query @ self.summary.weight)).sum(dim=-1)


def _even_map(rows: int, columns: int) -> Tensor:
    """The identity, repeated until it fills the shape, so that no input or output is left out."""
    shorter = min(rows, columns)
    pattern = torch.arange(rows)[:, None] % shorter == torch.arange(columns) % shorter
    return pattern / pattern.sum(dim=1, keepdim=True)


def _check_shape(state: Tensor, shape: tuple[int, int, int]) -> None:
    if state.shape[1:] != shape:
        wanted = ", ".join(map(str, shape))
        raise UsageError(f"a state must have shape (B, {wanted}), not {tuple(state.shape)}")
