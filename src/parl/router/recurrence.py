"""The recurrence of RWKV-7 (Peng et al., 2025), computed a chunk of tokens at a time.

For each head, with the state S indexed [value, key]:

    S ← S·(diag(decay) − removed·(removed ⊙ rate)ᵀ) + value·keyᵀ,    output = S·receptance
"""

from typing import NamedTuple

import torch
from torch import Tensor

# A decay is at least 0.54, so the inverse of a chunk's product stays under 20,000.
_CHUNK = 16


class Signals(NamedTuple):
    """Each is (B, H, T, K)."""

    receptance: Tensor
    log_decay: Tensor
    key: Tensor
    value: Tensor
    removed: Tensor  # of unit length: the key whose old value is taken out
    rate: Tensor


def in_chunks(signals: Signals, state: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs (B, H, T, K) and the last state (B, H, K, K)."""
    outputs = []
    for part in zip(*(signal.split(_CHUNK, dim=2) for signal in signals), strict=True):
        output, state = _one_chunk(Signals(*part), state)
        outputs.append(output)
    return torch.cat(outputs, dim=2), state


def _one_chunk(signals: Signals, state: Tensor) -> tuple[Tensor, Tensor]:
    """Each token adds two outer products to the state: its value's, and one that undoes what it
    finds under `removed`. What the tokens find is the solution of a triangular system."""
    receptance, log_decay, key, value, removed, rate = signals
    length = key.shape[2]
    log_kept = log_decay.cumsum(dim=2)
    kept = log_kept.exp()
    # Readers are scaled down and writers up, so that their products hold the decay between them.
    finders, readers = removed * (log_kept - log_decay).exp(), receptance * kept
    erasers, writers = removed * rate / kept, key / kept

    both, written = torch.cat([finders, readers], dim=2), torch.cat([erasers, writers], dim=2)
    finds, reads = (both @ written.mT).split(length, dim=2)
    found_before, read_before = (both @ state.mT).split(length, dim=2)
    found = torch.linalg.solve_triangular(
        finds[..., :length].tril(-1),
        found_before + finds[..., length:].tril(-1) @ value,
        upper=False,
        unitriangular=True,
    )
    added = torch.cat([-found, value], dim=2)
    is_past = torch.ones(length, length, dtype=torch.bool, device=key.device).tril().repeat(1, 2)
    return read_before + (reads * is_past) @ added, (state + added.mT @ written) * kept[:, :, -1:]
