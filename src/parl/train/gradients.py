"""From sequences and a loss on their tokens to gradients, in bounded memory."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from parl.train.language_model import LanguageModel
from parl.train.packing import Tree, grow_trees, microbatches
from parl.train.sequences import TokenSequence

# How many logits exist at a time. A GPU needs larger pieces to be kept busy.
_CHUNK_LOGITS = {"cpu": 1 << 22}
_CHUNK_LOGITS_ELSEWHERE = 1 << 26


@dataclass(frozen=True)
class ScoredTokens:
    """Some of the targets. Only `logprobs` carries a gradient."""

    logprobs: Tensor
    sampler_logprobs: Tensor
    advantages: Tensor
    entropies: Tensor


def backpropagate(
    model: LanguageModel,
    sequences: Sequence[TokenSequence],
    loss_of: Callable[[ScoredTokens], Tensor],
    microbatch_tokens: int,
    temperature: float = 1.0,
) -> None:
    """Call `loss_of` until it has seen every target once, and add up the gradients of what it
    returns. Under `torch.no_grad` it is only called."""
    trees = grow_trees(sequences, microbatch_tokens, branch=model.shares_prefixes)
    for batch in microbatches(trees, microbatch_tokens):
        _backpropagate_batch(model, batch, loss_of, temperature)


def _backpropagate_batch(
    model: LanguageModel,
    batch: list[Tree],
    loss_of: Callable[[ScoredTokens], Tensor],
    temperature: float,
) -> None:
    """The head runs forward and backward a chunk at a time, and the layers then once."""
    all_states = model(batch)
    length, device = all_states.shape[1], all_states.device
    targets = sorted(
        target._replace(node=row * length + target.node)
        for row, tree in enumerate(batch)
        for target in tree.targets
    )
    nodes, tokens, sampler_logprobs, advantages = (
        torch.tensor(column, device=device) for column in zip(*targets, strict=True)
    )
    # Episodes that have not parted yet share the logits as well.
    distinct, state_of = nodes.unique_consecutive(return_inverse=True)
    states = all_states.flatten(0, 1)[distinct]
    chunk_logits = _CHUNK_LOGITS.get(device.type, _CHUNK_LOGITS_ELSEWHERE)
    size = max(chunk_logits // model.vocabulary_size, 1)
    state_numbers, gradients = state_of.tolist(), []
    for first in range(0, len(states), size):
        chunk = states[first : first + size].detach().requires_grad_(states.requires_grad)
        own = slice(bisect_left(state_numbers, first), bisect_left(state_numbers, first + size))
        rows = state_of[own] - first
        distributions = model.distributions(chunk, temperature)
        with torch.no_grad():
            finite = distributions.clamp(min=-1e4)
            entropies = -finite.exp().mul_(finite).sum(dim=-1)
        logprobs = distributions[rows, tokens[own]]
        loss = loss_of(
            ScoredTokens(logprobs, sampler_logprobs[own], advantages[own].float(), entropies[rows])
        )
        if states.requires_grad:
            loss.backward()
            gradients.append(chunk.grad)
    if states.requires_grad:
        states.backward(torch.cat(gradients))
