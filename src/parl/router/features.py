"""Cells as vectors: what their bytes and the encoder say, along the training set's main axes."""

import re
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from parl.router import profiles
from parl.router.encoder import DEPTHS, Encoder
from parl.router.settings import InputSettings

_TEXT_BUCKETS, _SHAPE_BUCKETS = 4096, 1024
_MOST_BYTES = 200
# Of squared distances between profiles, where two unrelated contents are 2 apart.
_STATISTICS_WEIGHT, _COMPARISON_WEIGHT = 0.2, 0.1


class Features(nn.Module):
    """Fitted once, and never trained. The encoder is not among its weights."""

    encoded_mean: Tensor
    encoded_scale: Tensor
    rarity: Tensor
    counts_mean: Tensor
    content_axes: Tensor
    statistics_mean: Tensor
    statistics_scale: Tensor

    def __init__(self, settings: InputSettings, encoder: Encoder | None) -> None:
        super().__init__()
        self._encoder, self._size = encoder, settings.size
        self._buckets = [_TEXT_BUCKETS, _SHAPE_BUCKETS] if settings.bytes else []
        encoded, counted = (DEPTHS, encoder.size if encoder else 0), sum(self._buckets)
        shapes = {"encoded_mean": encoded, "encoded_scale": encoded}
        shapes |= {"content_axes": (DEPTHS * encoded[1] + counted, settings.size)}
        for name, shape in (*shapes.items(), ("rarity", (counted,)), ("counts_mean", (counted,))):
            self.register_buffer(name, torch.zeros(shape))
        self._has_profile = settings.profile
        for name in ("statistics_mean", "statistics_scale") if settings.profile else ():
            self.register_buffer(name, torch.zeros(profiles.STATISTICS))

    def fit(self, columns: Sequence[Sequence[str]]) -> None:
        """All columns have the same number of cells."""
        cells = [cell for column in columns for cell in column]
        encoded, counts = self._encoded(cells), self._counts(cells)
        if self._encoder:
            self.encoded_mean = encoded.mean(dim=0)
            self.encoded_scale = 1 / (encoded.std(dim=0, correction=0) + 1e-3)
        self.rarity = 1 + ((1 + len(cells)) / (1 + counts.count_nonzero(dim=0))).log()
        self.counts_mean = self._weighted(counts).mean(dim=0)
        means = self._joined(encoded, counts).unflatten(0, (len(columns), -1)).mean(dim=1)
        axes = torch.svd_lowrank(means, min(self._size * 3 // 2, *means.shape))[2][:, : self._size]
        self.content_axes = pad(axes, (0, self._size - axes.shape[1])).contiguous()
        self.content_axes /= (means @ self.content_axes).square().mean().sqrt() + 1e-6
        if self._has_profile:
            statistics = profiles.statistics(columns)
            self.statistics_mean = statistics.mean(dim=0)
            self.statistics_scale = 1 / statistics.std(dim=0, correction=0).clamp(min=0.1)

    def forward(self, columns: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
        """Each cell's content (columns, cells, size), and each column's topic (columns, size)."""
        cells = [cell for column in columns for cell in column]
        encoded = self._encoded(cells)
        content = self._joined(encoded, self._counts(cells)) @ self.content_axes
        topics = self._standard(encoded)[:, -1] if self._encoder else content
        # A wider encoder's topics are folded, which keeps their angles nearly as they were.
        topics = pad(topics, (0, -topics.shape[1] % self._size)).unflatten(1, (-1, self._size))
        by_column = len(columns), -1
        topics = normalize(topics.sum(dim=1)).unflatten(0, by_column).mean(dim=1)
        return content.unflatten(0, by_column), topics

    def profile(self, table: Sequence[Sequence[str]], cells: Tensor) -> Tensor:
        """Of one table's columns, on the scale of their `cells`' contents."""
        if not self._has_profile:
            return torch.zeros(len(table), 0)
        standard = (profiles.statistics(table) - self.statistics_mean) * self.statistics_scale
        parts = [
            standard * (_STATISTICS_WEIGHT / profiles.STATISTICS) ** 0.5,
            profiles.comparisons(table, cells.mean(dim=1)) * _COMPARISON_WEIGHT**0.5,
        ]
        scaled: Tensor = torch.cat(parts, dim=1) * self._size**0.5
        return scaled

    def _encoded(self, cells: Sequence[str]) -> Tensor:
        return self._encoder(cells) if self._encoder else torch.zeros(len(cells), DEPTHS, 0)

    def _standard(self, encoded: Tensor) -> Tensor:
        return (encoded - self.encoded_mean) * self.encoded_scale

    def _counts(self, cells: Sequence[str]) -> Tensor:
        counts = np.zeros((len(cells), sum(self._buckets)), np.float32)
        for row, cell in zip(counts, cells if self._buckets else (), strict=False):
            text = cell[:_MOST_BYTES]
            row[:_TEXT_BUCKETS] = _hashed_runs(text.lower(), 4, _TEXT_BUCKETS)
            row[_TEXT_BUCKETS:] = _hashed_runs(shape_of(text), 5, _SHAPE_BUCKETS)
        return torch.from_numpy(counts).log1p_()

    def _weighted(self, counts: Tensor) -> Tensor:
        parts = (counts * self.rarity).split(self._buckets or [0], dim=1)
        return torch.cat([normalize(part) for part in parts], dim=1)

    def _joined(self, encoded: Tensor, counts: Tensor) -> Tensor:
        """The encoder weighs as much as both kinds of counts."""
        meaning = 2**0.5 * normalize(self._standard(encoded).flatten(1))
        return torch.cat([meaning, self._weighted(counts) - self.counts_mean], dim=1)


def shape_of(text: str) -> str:
    """`Tel. 0171` has the shape `Aa. 9999`."""
    kinds = (
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text
    )
    return re.sub("a+", "a", "".join(kinds))


def _hashed_runs(text: str, longest: int, buckets: int) -> Tensor:
    """How often each run of up to `longest` bytes occurs, with the text's ends marked."""
    data = b"\x02" + text.encode(errors="replace")[:_MOST_BYTES] + b"\x03"
    hashes = [
        zlib.crc32(data[start : start + length]) % buckets
        for length in range(1, longest + 1)
        for start in range(len(data) - length + 1)
    ]
    return torch.bincount(torch.tensor(hashes), minlength=buckets)
