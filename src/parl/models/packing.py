"""Sequences packed into prefix trees, so that the tokens they share are computed once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from parl.models.sequences import TokenSequence

# A branch that shares less than this of its length starts a new tree, which keeps groups whole.
_MIN_SHARED = 1 / 9
# A sequence that about fills a micro-batch may still grow this much by branches.
_MAX_GROWTH = 1.25


class Target(NamedTuple):
    """A token with loss, and the node at which it is predicted: the one before it."""

    node: int
    token: int
    sampler_logprob: float  # NaN for a token that a script wrote
    advantage: float
    weight: float
    mask: bytes


@dataclass
class Tree:
    """Nodes in depth-first order, so that a node's descendants directly follow it."""

    ids: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    @property
    def is_chain(self) -> bool:
        return self.depths[-1] == len(self.depths) - 1


def chain_length(depths: Sequence[int]) -> int:
    """How many nodes come before the first branch."""
    return next(node for node, depth in enumerate([*depths, -1]) if depth != node)


def grow_trees(sequences: Sequence[TokenSequence], max_tokens: int, branch: bool) -> list[Tree]:
    """Without `branch`, every tree is a chain."""
    trees: list[Tree] = []
    previous: list[int] = []
    path: list[int] = []  # the nodes of `previous`
    trunk = 0  # the length of the last tree before its first branch
    # Sorted, each sequence shares most with the one before. Nothing after the last target matters.
    needed = [(each.ids[: each.targets[-1]], each) for each in sequences if each.targets]
    for ids, sequence in sorted(needed, key=lambda pair: pair[0]):
        shared = _shared_length(previous, ids)
        new = len(ids) - shared
        fits = bool(trees) and _fits(len(trees[-1].ids) + new, trunk, max_tokens)
        extends_chain = bool(trees) and shared == len(previous) and trees[-1].is_chain
        if not (extends_chain or (branch and fits and shared >= _MIN_SHARED * len(ids))):
            trees.append(Tree())
            shared, new = 0, len(ids)
        tree = trees[-1]
        path[shared:] = range(len(tree.ids), len(tree.ids) + new)
        tree.ids += ids[shared:]
        tree.depths += range(shared, len(ids))
        logprobs = sequence.sampler_logprobs or [math.nan] * len(sequence.targets)
        bonuses = sequence.bonuses or [0.0] * len(sequence.targets)
        masks = sequence.masks or [b""] * len(sequence.targets)
        advantage, weight = sequence.advantage, sequence.weight
        tree.targets += (
            Target(path[at - 1], sequence.ids[at], logprob, advantage + bonus, weight, mask)
            for at, logprob, bonus, mask in zip(
                sequence.targets, logprobs, bonuses, masks, strict=True
            )
        )
        previous = ids
        trunk = len(tree.ids) if tree.is_chain else trunk
    return trees


def microbatches(trees: Sequence[Tree], max_tokens: int) -> Iterator[list[Tree]]:
    """Trees of similar size, at most `max_tokens` once padded; a larger one goes alone."""
    batch: list[Tree] = []
    for tree in sorted(trees, key=lambda tree: -len(tree.ids)):
        if batch and (len(batch) + 1) * len(batch[0].ids) > max_tokens:
            yield batch
            batch = []
        batch.append(tree)
    if batch:
        yield batch


def _fits(nodes: int, trunk: int, max_tokens: int) -> bool:
    """The trunk needs no mask, so a tree's masks stay within `max_tokens` squared."""
    is_small_beside_trunk = nodes <= _MAX_GROWTH * trunk
    has_small_mask = (nodes - trunk) * nodes <= max_tokens**2
    return nodes <= max_tokens or (is_small_beside_trunk and has_small_mask)


def _shared_length(one: list[int], other: list[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
