"""What an encoder of single cells misses: a column's statistics, and its place among look-alikes.

A start date differs from an end date, or a phone number from a fax number, only by the latter.
"""

import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

STATISTICS, COMPARISONS = 24, 4
_NUMBER = re.compile(r"\d{1,30}(?:[.,]\d{1,30})?")
_MOST_CHARACTERS = 400
_LARGEST_LOG = 16  # longer numbers are codes, whose size says nothing
_REACH = 8  # columns to either side
_UNLIKE, _ALIKE = 0.25, 0.55  # cosines


def statistics(columns: Sequence[Sequence[str]]) -> Tensor:
    """(columns, STATISTICS). All columns have the same number of cells."""
    cells = torch.tensor([[_measures(cell[:_MOST_CHARACTERS]) for cell in c] for c in columns])
    sizes = cells[..., :3]
    variety = [[len(set(c)) / len(c), len(set(map(len, c))) / len(c)] for c in columns]
    spread = sizes.std(dim=1, correction=0), sizes.amax(dim=1)[:, :2], sizes.amin(dim=1)[:, :2]
    # Variety counts three times, or the many measures of size would outweigh it.
    return torch.cat([cells.mean(dim=1), *spread, torch.tensor(variety).repeat(1, 3)], dim=1)


def comparisons(columns: Sequence[Sequence[str]], contents: Tensor) -> Tensor:
    """For one table's columns, from 0 to 1: whether a look-alike comes before, whether one comes
    after, whether the column's numbers are above one's row by row, and whether they are below."""
    contents = normalize(contents)
    likeness = ((contents @ contents.T - _UNLIKE) / (_ALIKE - _UNLIKE)).clamp(0, 1)
    likeness = likeness.triu(1).tril(_REACH)
    numbers = [[_numbers(cell[:_MOST_CHARACTERS]) for cell in column] for column in columns]
    above = torch.zeros_like(likeness)
    for left, right in likeness.nonzero().tolist():
        rows = list(zip(numbers[left], numbers[right], strict=True))
        above[left, right] = sum((a > b) - (a < b) for a, b in rows if a and b) / len(rows)
    above *= likeness
    above = above - above.T
    parts = likeness.T, likeness, above, -above
    return torch.stack([part.amax(dim=1) for part in parts], dim=1)


def _numbers(cell: str) -> list[float]:
    return [float(number.replace(",", ".")) for number in _NUMBER.findall(cell)]


def _measures(cell: str) -> list[float]:
    words, number, length = cell.split(), next(iter(_numbers(cell)), 0.0), max(len(cell), 1)
    digits = sum(map(str.isdigit, cell))
    return [
        math.log1p(len(cell)),
        min(math.log1p(number), _LARGEST_LOG),
        math.log1p(digits),
        math.log1p(len(words)),
        digits / length,
        sum(map(str.isupper, cell)) / length,
        sum(map(str.isalpha, cell)) / length,
        sum(not (c.isalnum() or c.isspace()) for c in cell) / length,
        sum(word[0].isupper() for word in words) / max(len(words), 1),
        bool(_NUMBER.fullmatch(cell.removeprefix("-"))),
        not number.is_integer(),
    ]
