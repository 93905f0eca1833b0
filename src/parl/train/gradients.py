"""From sequences and a loss on their tokens to gradients, in bounded memory."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from parl.models.language_model import LanguageModel
from parl.models.packing import Target, Tree, grow_trees, microbatches
from parl.models.sequences import TokenSequence

# How many logits exist at a time. A GPU needs larger pieces to be kept busy.
_CHUNK_LOGITS = {"cpu": 3 << 20}
_CHUNK_LOGITS_ELSEWHERE = 1 << 26
# Past this, putting separate trees in one pass makes a CPU no faster, and only takes memory.
_CPU_BATCH_TOKENS = 1024
# The log-probs at some nodes, under their masks.
_Distributions = Callable[[Tensor, Sequence[bytes]], Tensor]


@dataclass(frozen=True)
class ScoredTokens:
    """Some of the targets. Only `logprobs` and `kl` carry a gradient."""

    logprobs: Tensor
    sampler_logprobs: Tensor
    advantages: Tensor
    weights: Tensor
    entropies: Tensor
    kl: Tensor | None  # KL(reference ‖ model) where each was drawn


def backpropagate(
    model: LanguageModel,
    sequences: Sequence[TokenSequence],
    loss_of: Callable[[ScoredTokens], Tensor],
    microbatch_tokens: int,
    temperature: float = 1.0,
    reference: LanguageModel | None = None,
) -> None:
    """Call `loss_of` until it has seen every target once, and add up the gradients of what it
    returns. Under `torch.no_grad` it is only called."""
    for batch in passes(model, sequences, microbatch_tokens):
        expected = _distributions_of(reference, batch, temperature) if reference else None
        targets, first = _targets_of(batch), 0
        with closing(model.read_in_stages(batch)) as stages:
            for states in stages:
                if own := [one for one in targets if first <= one.node < first + len(states)]:
                    _backpropagate_stage(model, own, states, first, loss_of, temperature, expected)
                first += len(states)


@torch.no_grad()
def log_ratios(
    model: LanguageModel, sequence: TokenSequence, microbatch_tokens: int, temperature: float
) -> Tensor:
    """For each target, the model's log-prob minus the sampler's."""
    parts = []

    def note(scored: ScoredTokens) -> Tensor:
        parts.append(scored.logprobs - scored.sampler_logprobs)
        return parts[-1]

    backpropagate(model, [sequence], note, microbatch_tokens, temperature)
    return torch.cat(parts)


def passes(
    model: LanguageModel, sequences: Sequence[TokenSequence], microbatch_tokens: int
) -> list[list[Tree]]:
    """What each pass through the layers reads."""
    trees = grow_trees(sequences, microbatch_tokens, branch=model.shares_prefixes)
    if model.network.device.type == "cpu":
        microbatch_tokens = min(microbatch_tokens, _CPU_BATCH_TOKENS)
    return list(microbatches(trees, microbatch_tokens))


def _distributions_of(
    model: LanguageModel, batch: list[Tree], temperature: float
) -> _Distributions:
    """A frozen model's log-probs at any of the batch's nodes."""
    with torch.no_grad(), model.reading(batch) as states:
        return lambda nodes, masks: model.distributions(states[nodes], temperature, masks)


def _targets_of(batch: list[Tree]) -> list[Target]:
    first_nodes = accumulate((len(tree.ids) for tree in batch), initial=0)
    targets = (
        target._replace(node=first_node + target.node)
        for tree, first_node in zip(batch, first_nodes, strict=False)
        for target in tree.targets
    )
    return sorted(targets, key=lambda target: (target.node, target.mask, target))


def _backpropagate_stage(
    model: LanguageModel,
    targets: list[Target],
    all_states: Tensor,
    first_node: int,
    loss_of: Callable[[ScoredTokens], Tensor],
    temperature: float,
    expected: _Distributions | None,
) -> None:
    """The head runs forward and backward a chunk at a time, and the layers then once."""
    device = all_states.device
    _, *columns, _ = zip(*targets, strict=True)
    tokens, sampler_logprobs, advantages, weights = (
        torch.tensor(column, device=device) for column in columns
    )
    # Episodes that have not parted yet share the logits as well.
    places: dict[tuple[int, bytes], int] = {}
    state_numbers = [places.setdefault((one.node, one.mask), len(places)) for one in targets]
    nodes, masks = zip(*places, strict=True)
    distinct, state_of = (
        torch.tensor(numbers, device=device) for numbers in (nodes, state_numbers)
    )
    states = all_states[distinct - first_node]
    chunk_logits = _CHUNK_LOGITS.get(device.type, _CHUNK_LOGITS_ELSEWHERE)
    size = max(chunk_logits // model.vocabulary_size, 1)
    gradients = []
    for first in range(0, len(states), size):
        chunk = states[first : first + size].detach().requires_grad_(states.requires_grad)
        own = slice(bisect_left(state_numbers, first), bisect_left(state_numbers, first + size))
        rows = state_of[own] - first
        allowed = masks[first : first + size]
        distributions = model.distributions(chunk, temperature, allowed)
        with torch.no_grad():
            entropies = -distributions.exp().mul_(distributions).nansum(dim=-1)  # 0·∞ is 0 here
        logprobs = distributions[rows, tokens[own]]
        kl = None
        if expected:
            kl = _kl(expected(distinct[first : first + size], allowed), distributions)[rows]
        given = sampler_logprobs[own], advantages[own].float(), weights[own]
        loss = loss_of(ScoredTokens(logprobs, *given, entropies[rows], kl))
        if states.requires_grad:
            loss.backward()
            assert chunk.grad is not None
            gradients.append(chunk.grad)
        del distributions  # or two chunks' would be held at once
    if states.requires_grad:
        states.backward(torch.cat(gradients))


def _kl(expected: Tensor, actual: Tensor) -> Tensor:
    # Tokens that a model rules out have a log-prob of −∞ in both.
    return (expected.exp() * (expected - actual).where(expected.isfinite(), 0)).sum(dim=-1)
