"""What the two in-process decoders share: the model they run, requests, and drawing tokens."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor

from parl.swarm.engine import Sampling


class CausalModel(Protocol):
    network: Any  # a transformers model, with or without an adapter
    context_length: int
    version: int

    def autocast(self) -> AbstractContextManager[Any]: ...


@dataclass(eq=False)
class Request:
    """One turn being sampled. It has its own random numbers, whichever batch it is in."""

    prompt_ids: list[int]
    stop_ids: frozenset[int]
    sampling: Sampling
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    done: bool = False

    def __post_init__(self) -> None:
        self.rng = Random(self.sampling.seed)

    @property
    def max_length(self) -> int:
        return len(self.prompt_ids) + self.sampling.max_tokens


class Decoder(Protocol):
    def step(self, waiting: list[Request]) -> list[Request]:
        """Take some requests out of `waiting`, sample a token for each one taken so far, and
        return those that are done."""
        ...


def draw_tokens(requests: Sequence[Request], logits: Tensor) -> None:
    """Give each request its next token, from its row of `logits`."""
    temperatures = torch.tensor([r.sampling.temperature for r in requests], device=logits.device)
    greedy = temperatures == 0
    if any(request.sampling.temperature not in (0, 1) for request in requests):
        logits = logits.float() / temperatures.masked_fill(greedy, 1)[:, None]
    logprobs = logits.float().log_softmax(dim=-1)
    if logprobs[:, 0].isnan().any():  # one NaN among the logits fills the whole row
        raise FloatingPointError("the model's logits are not finite")
    if greedy.all():
        tokens = logprobs.argmax(dim=-1, keepdim=True)
    else:
        cumulative = logprobs.exp().cumsum_(dim=-1)
        # In (0, 1], so that the first entry to reach it is never a token of probability 0.
        draws = cumulative.new_tensor([[1 - request.rng.random()] for request in requests])
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
        tokens[greedy] = logprobs[greedy].argmax(dim=-1, keepdim=True)
    chosen = logprobs.gather(-1, tokens)[:, 0].tolist()
    for request, token, logprob in zip(requests, tokens[:, 0].tolist(), chosen, strict=True):
        if not request.done:
            request.token_ids.append(token)
            request.logprobs.append(logprob)
            is_full = len(request.token_ids) >= request.sampling.max_tokens
            request.done = is_full or token in request.stop_ids
