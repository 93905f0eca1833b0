"""Which sequences attend together in one forward pass over the block cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from parl.inference.blocks import BLOCK

# Fetching a block costs about as much as this many queries attending to it.
_FETCH_COST = 8
# Blocks that fill this much of a segment of the cache are read there, with no copy.
_DENSE = 0.6
_NEVER = np.iinfo(np.int64).max // 2


@dataclass(frozen=True)
class Span:
    """The positions of one sequence that a forward pass computes, and all its blocks."""

    start: int
    end: int
    blocks: list[int]

    @property
    def width(self) -> int:
        return self.end - self.start

    def slots(self, block: int) -> list[int]:
        """Where in the cache its tokens go."""
        return [self.blocks[at // block] * block + at % block for at in range(self.start, self.end)]


@dataclass
class _Bundle:
    """Spans that read one copy of their blocks. The mask hides each one's own from the others."""

    members: list[int]
    width: int
    columns: dict[int, int]  # each block's place in the copy


@dataclass(frozen=True)
class AttentionGroup:
    """Bundles of similar shape, each padded to the widest and the longest."""

    queries: NDArray[np.int64]  # (bundles, width): places in the forward pass
    blocks: NDArray[np.int64]  # (bundles, length)
    positions: NDArray[np.int64]  # of the queries
    # (bundles, 1 or width, length): positions, as a query sees them
    block_starts: NDArray[np.int64]
    is_decoding: bool
    is_in_place: bool  # the blocks follow each other in the cache


def plan_groups(spans: Sequence[Span], most_blocks: int) -> list[AttentionGroup]:
    """A group reads at most `most_blocks`, unless one sequence alone has more."""
    firsts = np.cumsum([0, *(span.width for span in spans)]).tolist()
    bundles = _bundles(spans, most_blocks)
    return [_group(alike, spans, firsts) for alike in _alike(bundles, spans, most_blocks)]


def _bundles(spans: Sequence[Span], most_blocks: int) -> list[_Bundle]:
    """Single tokens that share a long prefix, as a task's episodes do, are bundled."""
    bundles: list[_Bundle] = []
    for number in sorted(range(len(spans)), key=lambda n: (spans[n].width, spans[n].blocks)):
        span = spans[number]
        if bundles and span.width == 1:
            last = bundles[-1]
            new = [block for block in span.blocks if block not in last.columns]
            length = len(last.columns) + len(new)
            together = length + len(new) * (last.width + _FETCH_COST)
            if together < len(span.blocks) * (1 + _FETCH_COST) and length <= most_blocks:
                last.members.append(number)
                last.width += 1
                last.columns |= {b: n for n, b in enumerate(new, start=len(last.columns))}
                continue
        bundles.append(_Bundle([number], span.width, {b: n for n, b in enumerate(span.blocks)}))
    return bundles


def _alike(
    bundles: list[_Bundle], spans: Sequence[Span], most_blocks: int
) -> Iterator[list[_Bundle]]:
    def kind(bundle: _Bundle) -> tuple[bool, int]:
        return spans[bundle.members[0]].width == 1, (bundle.width - 1).bit_length()

    alike: list[_Bundle] = []
    for bundle in sorted(bundles, key=lambda bundle: (kind(bundle), len(bundle.columns))):
        is_full = (len(alike) + 1) * len(bundle.columns) > most_blocks
        if alike and (is_full or kind(bundle) != kind(alike[0])):
            yield alike
            alike = []
        alike.append(bundle)
    yield alike


def _group(bundles: list[_Bundle], spans: Sequence[Span], firsts: list[int]) -> AttentionGroup:
    low, high = min(bundles[0].columns), max(bundles[0].columns) + 1
    if is_in_place := len(bundles) == 1 and len(bundles[0].columns) >= _DENSE * (high - low):
        bundles = [replace(bundles[0], columns={b: b - low for b in range(low, high)})]
    width, length = max(b.width for b in bundles), max(len(b.columns) for b in bundles)
    is_decoding = spans[bundles[0].members[0]].width == 1
    queries, positions, blocks = [], [], []
    starts = np.full((len(bundles), width if is_decoding else 1, length), _NEVER)
    in_order = np.arange(length) * BLOCK
    for bundle, own_starts in zip(bundles, starts, strict=True):
        # Padding repeats the last query, so either copy of its result will do.
        tokens = [(n, step) for n in bundle.members for step in range(spans[n].width)]
        tokens += tokens[-1:] * (width - len(tokens))
        queries.append([firsts[n] + step for n, step in tokens])
        positions.append([spans[n].start + step for n, step in tokens])
        own_blocks = list(bundle.columns)
        blocks.append(own_blocks + own_blocks[:1] * (length - len(own_blocks)))
        if len(bundle.members) == 1 and not is_in_place:
            own_starts[:, : len(own_blocks)] = in_order[: len(own_blocks)]
            continue
        for row, (n, _) in zip(own_starts, tokens, strict=False):
            columns = [bundle.columns[block] for block in spans[n].blocks]
            row[columns] = in_order[: len(columns)]
    return AttentionGroup(
        np.array(queries), np.array(blocks), np.array(positions), starts, is_decoding, is_in_place
    )
