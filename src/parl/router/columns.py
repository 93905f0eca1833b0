"""Columns as sequences of tokens: the table's topic, its first column's, the cells, and an end."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from parl.router.features import Features
from parl.router.tables import Table

CONTEXT_TOKENS = 2
TABLE_TOKEN, FIRST_COLUMN_TOKEN, END_TOKEN = 0, 1, -1
_AT_ONCE = 512
_KEPT_CELLS = 0.7
_CONTEXT_DROPOUT = 0.1
# Dates, times, links, addresses of mail, prices, phone numbers, and numbers with a unit.
_INDICATIVE = re.compile(
    r"\d[-/.]\d\d?[-/.]\d|\d:\d\d|://|\w@\w|[$€£¥]|^\+\d|^[\d.,]+ ?(%|[^\W\d]{1,4})$"
)


@dataclass(frozen=True)
class Columns:
    """Those of many tables, one table after another."""

    cells: Tensor  # (columns, cells, size)
    is_indicative: Tensor  # (columns, cells)
    context: Tensor  # (columns, CONTEXT_TOKENS, size)
    profile: Tensor  # (columns, profile size)
    places: Tensor  # in their tables, from 0

    @classmethod
    def of(
        cls,
        tables: Sequence[Table],
        features: Features,
        cells: int,
        observe: Callable[[int, int], None] = lambda done, total: None,
    ) -> Self:
        texts, parts = filled_columns(tables, cells), []
        for start in range(0, len(texts), _AT_ONCE):
            parts.append(features(texts[start : start + _AT_ONCE]))
            observe(min(start + _AT_ONCE, len(texts)), len(texts))
        content, topics = map(torch.cat, zip(*parts, strict=True))
        context, profile, places, start = [], [], [], 0
        for width in filter(None, (len(table.columns) for table in tables)):
            own = slice(start, start := start + width)
            context.append(torch.stack([topics[own].sum(0), topics[own][0]]).expand(width, -1, -1))
            profile.append(features.profile(texts[own], content[own]))
            places.append(torch.arange(width))
        marks = [[bool(_INDICATIVE.search(cell[:100])) for cell in column] for column in texts]
        contexts = _of_unit_size(torch.cat(context))
        return cls(content, torch.tensor(marks), contexts, torch.cat(profile), torch.cat(places))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))

    def tokens(self) -> Tensor:
        """The end, where a causal model has seen everything, holds the mean of the cells.

        Every token closes with the column's profile.
        """
        end = _of_unit_size(self.cells.mean(dim=1, keepdim=True))
        contents = torch.cat([self.context, self.cells, end], dim=1)
        return torch.cat([contents, self.profile[:, None].expand(-1, contents.shape[1], -1)], dim=2)

    def is_critical(self) -> Tensor:
        """For the tokens after the context: cells that give a type away, and the end."""
        return pad(self.is_indicative, (0, 1), value=True)

    def varied(self) -> Self:
        """For training: some cells stand in for others, and some columns lose their table."""
        rows, cells = self.is_indicative.shape
        is_kept = torch.rand(rows, cells) < _KEPT_CELLS
        picks = torch.arange(cells).where(is_kept, torch.randint(cells, (rows, cells)))
        places = torch.arange(rows)[:, None], picks
        context = self.context * (torch.rand(rows, 1, 1) > _CONTEXT_DROPOUT)
        picked, is_indicative = self.cells[places], self.is_indicative[places]
        return replace(self, cells=picked, is_indicative=is_indicative, context=context)


def filled_columns(tables: Sequence[Table], cells: int) -> list[list[str]]:
    """A column with too few cells repeats them."""
    return [list(islice(cycle(c or [""]), cells)) for table in tables for c in table.columns]


def _of_unit_size(vectors: Tensor) -> Tensor:
    """So that the mean square of a vector's entries is 1."""
    scaled: Tensor = normalize(vectors, dim=-1) * vectors.shape[-1] ** 0.5
    return scaled
