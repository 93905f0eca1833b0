"""The primary and the specialists: RWKV-7 models that read a column's tokens.

They share one convention, so that a state means the same to all: its first entries, in the keys
that decay most slowly, are evidence for each label.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from parl.router.columns import CONTEXT_TOKENS, END_TOKEN
from parl.router.recall import Recall
from parl.router.rwkv import Flow, Layer, TimeMix
from parl.router.settings import RouterSettings

# Evidence lies in a state this much smaller, so that it does not drown the state's other entries.
_GAIN = 4.0


class Reading(NamedTuple):
    scores: Tensor  # (B, labels)
    state: Tensor


class Primary(nn.Module):
    """The first layer informs the gates. The last starts from the specialists' fused state."""

    def __init__(self, settings: RouterSettings, labels: int) -> None:
        super().__init__()
        model = settings.model
        width = model.heads * model.head_size
        self.embedding = _Embedding(settings)
        self.layers = nn.ModuleList(
            Layer(model.heads, model.head_size, number == 0, model.dropout)
            for number in range(model.layers)
        )
        _clear_the_way(self.layers[-1].time_mix, model.head_size, labels)
        self.head = nn.Sequential(
            nn.LayerNorm(width), nn.Dropout(model.dropout), nn.Linear(width, labels)
        )

    def forward(self, tokens: Tensor, initial_state: Tensor | None = None) -> Tensor:
        """Logits."""
        return self.finish(self.begin(tokens), initial_state)

    def begin(self, tokens: Tensor) -> Flow:
        flow: Flow = self.layers[0](Flow(self.embedding(tokens)))
        return flow

    def finish(self, flow: Flow, initial_state: Tensor | None = None) -> Tensor:
        _, *middle, last = self.layers
        for layer in middle:
            flow = layer(flow)
        flow = last(flow, initial_state)
        logits: Tensor = self.head(flow.hidden[:, END_TOKEN])
        return logits + _evidence(flow.state, logits.shape[1])


class Specialist(nn.Module):
    """One layer, which starts from what it recalls and corrects that as it reads."""

    def __init__(self, settings: RouterSettings, labels: int, capacity: int) -> None:
        super().__init__()
        model = settings.model
        self._shape = model.head_size, model.heads, model.head_size
        self._recall_weight = settings.specialists.recall_weight
        self.recall = Recall(capacity, settings.input.size, labels, settings.input.profile_size)
        self.embedding = _Embedding(settings)
        self.norm = nn.LayerNorm(model.heads * model.head_size)
        self.time_mix = TimeMix(model.heads, model.head_size, is_first=True)
        nn.init.zeros_(self.time_mix.value.weight)  # at first it adds nothing

    def forward(self, tokens: Tensor, leave_out: bool = False) -> Reading:
        """Its scores are near 1 for a sure label of its family, and near 0 for any other."""
        votes = self.recall(tokens, leave_out)
        entries = pad(
            votes * self._recall_weight / _GAIN, (0, math.prod(self._shape) - votes.shape[1])
        )
        recalled = entries.unflatten(1, self._shape).movedim(1, -1)
        state = self.time_mix(self.norm(self.embedding(tokens)), None, recalled)[2]
        return Reading(_evidence(state, votes.shape[1]) / self._recall_weight, state)


def for_gates(flow: Flow) -> Tensor:
    """The first layer's output at each token after the context."""
    return layer_norm(flow.hidden[:, CONTEXT_TOKENS:], flow.hidden.shape[-1:])


class _Embedding(nn.Module):
    def __init__(self, settings: RouterSettings) -> None:
        super().__init__()
        size = settings.input.size + settings.input.profile_size
        width = settings.model.heads * settings.model.head_size
        self.dropout = nn.Dropout1d(settings.model.dropout)
        self.context = nn.ModuleList(nn.Linear(size, width) for _ in range(CONTEXT_TOKENS))
        self.cell = nn.Linear(size, width)
        self.end = nn.Parameter(torch.zeros(width))

    def forward(self, tokens: Tensor) -> Tensor:
        # A feature goes from all tokens at once, or the others would make up for it.
        tokens = self.dropout(tokens.mT).mT
        context = [layer(tokens[:, n, None]) for n, layer in enumerate(self.context)]
        cells = self.cell(tokens[:, CONTEXT_TOKENS:])
        return torch.cat([*context, cells[:, :END_TOKEN], cells[:, END_TOKEN:] + self.end], dim=1)


def _evidence(state: Tensor | None, labels: int) -> Tensor:
    assert state is not None
    keys = math.ceil(labels / (state.shape[1] * state.shape[2]))
    return _GAIN * state[..., :keys].movedim(-1, 1).flatten(1)[:, :labels]


@torch.no_grad()
def _clear_the_way(mix: Any, head_size: int, labels: int) -> None:
    """At first the layer neither reads nor writes the keys that hold evidence, which so passes."""
    for layer in (mix.key, mix.receptance):
        layer.weight.unflatten(0, (-1, head_size))[:, : math.ceil(labels / layer.out_features)] = 0
