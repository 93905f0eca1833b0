"""A compact RWKV-7: layers that mix along time through a state, and then across channels."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from parl.router.recurrence import Signals, in_chunks

_MOST_LOG_DECAY = math.exp(-0.5)


class Flow(NamedTuple):
    """What passes from one layer to the next."""

    hidden: Tensor  # (B, T, D)
    first_value: Tensor | None = None
    state: Tensor | None = None  # (B, H, K, K), as the last layer left it

    def rows(self, index: Tensor) -> "Flow":
        return Flow._make(None if part is None else part[index] for part in self)


class Layer(nn.Module):
    def __init__(self, heads: int, head_size: int, is_first: bool, dropout: float = 0.0) -> None:
        super().__init__()
        width = heads * head_size
        self.time_norm, self.channel_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.time_mix, self.channel_mix = TimeMix(heads, head_size, is_first), ChannelMix(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, flow: Flow, initial_state: Tensor | None = None) -> Flow:
        normed = self.time_norm(flow.hidden)
        mixed, first_value, state = self.time_mix(normed, flow.first_value, initial_state)
        hidden = flow.hidden + self.dropout(mixed)
        hidden = hidden + self.dropout(self.channel_mix(self.channel_norm(hidden)))
        return Flow(hidden, first_value, state)


class TimeMix(nn.Module):
    def __init__(self, heads: int, head_size: int, is_first: bool) -> None:
        super().__init__()
        self._heads, width = heads, heads * head_size
        self.shifts = nn.Parameter(torch.full((6, width), 0.1))
        self.receptance, self.key, self.value, self.output = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        # From nearly none to the fastest, in every head.
        self.decay = _low_rank(width, nn.Tanh(), torch.linspace(-6, 0, head_size).repeat(heads))
        self.rate = _low_rank(width, nn.Identity(), torch.full((width,), -1.0))
        self.gate = _low_rank(width, nn.Sigmoid(), torch.ones(width))
        self.blend = None if is_first else _low_rank(width, nn.Identity(), torch.zeros(width))
        self.removed_scale = nn.Parameter(torch.ones(width))
        self.rate_in_key = nn.Parameter(torch.ones(width))
        self.bonus = nn.Parameter(torch.zeros(heads, 1, head_size))
        self.norm = nn.GroupNorm(heads, width, eps=1e-5 * head_size)
        nn.init.zeros_(self.output.weight)

    def forward(
        self, x: Tensor, first_value: Tensor | None, state: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The output, the first layer's values and the last state."""
        change = _previous(x) - x
        for_r, for_decay, for_key, for_value, for_rate, for_gate = (
            torch.addcmul(x, change, shift) for shift in self.shifts
        )
        value = self.value(for_value)
        if self.blend is None or first_value is None:
            first_value = value
        else:
            value = value.lerp(first_value, self.blend(for_value).sigmoid())
        key, rate = self.key(for_key), self.rate(for_rate).sigmoid()
        signals = Signals(
            receptance=self._split(self.receptance(for_r)),
            log_decay=self._split(-_MOST_LOG_DECAY * self.decay(for_decay).sigmoid()),
            key=self._split(key * (1 + (rate - 1) * self.rate_in_key)),
            value=self._split(value),
            removed=normalize(self._split(key * self.removed_scale), dim=-1),
            rate=self._split(rate),
        )
        if state is None:
            state = signals.key.new_zeros(len(x), self._heads, *[signals.key.shape[-1]] * 2)
        read, state = in_chunks(signals, state)
        own = (signals.receptance * signals.key * self.bonus).sum(-1, keepdim=True) * signals.value
        read = self.norm(_joined(read).flatten(0, 1)).view_as(x)
        return self.output(self.gate(for_gate) * (read + _joined(own))), first_value, state

    def _split(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:2], self._heads, -1).transpose(1, 2)


class ChannelMix(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.full((width,), 0.1))
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.down(self.up(x.lerp(_previous(x), self.shift)).relu().square())
        return output


def _low_rank(width: int, between: nn.Module, start: Tensor) -> nn.Sequential:
    """A map through an eighth of the width, which at first gives `start` for any input."""
    rank = max(width // 8, 2)
    down, up = nn.Linear(width, rank, bias=False), nn.Linear(rank, width)
    nn.init.zeros_(up.weight)
    up.bias = nn.Parameter(start)
    return nn.Sequential(down, between, up)


def _previous(x: Tensor) -> Tensor:
    return pad(x, (0, 0, 1, -1))


def _joined(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)
