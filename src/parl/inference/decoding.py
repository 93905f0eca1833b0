"""What the two in-process decoders share: the model they run, requests, and drawing tokens."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import accumulate, islice
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from parl.chat.codec import ChatCodec
from parl.inference.architecture import Attend
from parl.inference.attention_plan import Span
from parl.swarm.engine import Sampling

if TYPE_CHECKING:
    from parl.chat.guide import Guide

# From the ids and positions of tokens laid end to end, the logits at some places among them.
SamplingPass = Callable[[Tensor, Tensor, Tensor, Attend], Tensor]
# Past this temperature or its inverse nothing changes, until float32 overflows.
_COLDEST = 1e-12


@runtime_checkable
class RecordingPass(Protocol):
    """A sampling pass that keeps what it computes, and so has to know whose tokens they are."""

    def expect(self, spans: Sequence[Span], ids: Sequence[int]) -> None: ...

    def stop(self) -> None:
        """Keep nothing more."""


class CausalModel(Protocol):
    network: Any  # a transformers model, with or without an adapter
    tokenizer: Any
    codec: ChatCodec
    context_length: int
    version: int
    token_cache: list[Tensor] | None  # one token's keys and values, if a block cache will do

    def autocast(self) -> AbstractContextManager[Any]: ...

    def sampling_pass(self) -> SamplingPass: ...


@dataclass(eq=False)
class Request:
    """One turn being sampled. It has its own random numbers, whichever batch it is in."""

    prompt_ids: list[int]
    stop_ids: frozenset[int]
    sampling: Sampling
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    masks: list[bytes] = field(default_factory=list)
    guide: "Guide | None" = None
    done: bool = False

    def __post_init__(self) -> None:
        self._rng = Random(self.sampling.seed)
        self._uniforms: list[float] = []

    def begin(self, model: CausalModel) -> None:
        self.token_ids, self.logprobs, self.masks = [], [], []
        if self.sampling.grammar:
            self.guide = model.codec.guide(self.sampling.grammar)

    def uniform(self, ahead: int) -> float:
        """The random number of the token that comes so many after the next."""
        place = len(self.token_ids) + ahead
        while len(self._uniforms) <= place:
            # In (0, 1], so that the first entry to reach it is never a token of probability 0.
            self._uniforms.append(1 - self._rng.random())
        return self._uniforms[place]

    def append(self, token: int, logprob: float) -> None:
        if not self.done:
            self.token_ids.append(token)
            self.logprobs.append(logprob)
            self.done = len(self.token_ids) >= self.sampling.max_tokens or token in self.stop_ids
            if self.guide:
                self.masks.append(self.guide.mask)
                if not self.done:
                    self.guide.advance(token)

    def take_forced(self) -> list[int]:
        """Append the tokens that the grammar leaves no choice of, which need no logits."""
        known = len(self.token_ids)
        while self.guide and not self.done and (token := self.guide.forced) is not None:
            self.append(token, 0.0)
        return self.token_ids[known:]

    @property
    def max_length(self) -> int:
        return len(self.prompt_ids) + self.sampling.max_tokens


class Decoder(Protocol):
    def step(self, waiting: list[Request]) -> list[Request]:
        """Take some requests out of `waiting`, go on with those taken so far, and return the ones
        that are done. One that has to give way is put back."""
        ...


def draw_tokens(
    requests: Sequence[Request], logits: Tensor, drafts: Sequence[Sequence[int]] = ()
) -> None:
    """Give each request its next token, and more for as long as they equal its draft.

    `logits` has a row for each request, followed by one for each token of its draft. A draft has
    no say in what is drawn, so the tokens and log-probs are those of drawing one at a time.
    """
    turns = list(zip(requests, drafts or [()] * len(requests), strict=True))
    if any(request.guide for request in requests):
        _draw_in_rounds(turns, logits)
        return
    rows = [(request, ahead) for request, draft in turns for ahead in range(len(draft) + 1)]
    temperatures = [request.sampling.temperature for request, _ in rows]
    drawn = iter(_drawn(logits, temperatures, [request.uniform(ahead) for request, ahead in rows]))
    for request, draft in turns:
        own = list(islice(drawn, len(draft) + 1))
        for (token, logprob), guess in zip(own, [*draft, None], strict=True):
            request.append(int(token), logprob)
            if token != guess:
                break


def _draw_in_rounds(turns: list[tuple[Request, Sequence[int]]], logits: Tensor) -> None:
    """A token for each turn at a time, since its mask follows from the token before."""
    firsts = accumulate((len(draft) + 1 for _, draft in turns), initial=0)
    going = [(row, *turn) for turn, row in zip(turns, firsts, strict=False)]
    while going:
        rows, requests, _ = zip(*going, strict=True)
        allowed = masked(
            logits[list(rows)],
            [request.guide.mask if request.guide else b"" for request in requests],
        )
        temperatures = [request.sampling.temperature for request in requests]
        drawn = _drawn(allowed, temperatures, [request.uniform(0) for request in requests])
        for request, (token, logprob) in zip(requests, drawn, strict=True):
            request.append(int(token), logprob)
        going = [
            (row + 1, request, draft[1:])
            for row, request, draft in going
            if draft and not request.done and draft[0] == request.token_ids[-1]
        ]


def masked(logits: Tensor, masks: Sequence[bytes]) -> Tensor:
    """−∞ for the tokens that each row's mask leaves out. An empty mask allows all."""
    if not any(masks):
        return logits
    size = -(-logits.shape[1] // 8)  # a head may have more rows than the tokenizer has tokens
    joined = b"".join(mask[:size].ljust(size, b"\0" if mask else b"\xff") for mask in masks)
    packed = np.frombuffer(joined, np.uint8).reshape(len(masks), size)
    bits = np.unpackbits(packed, axis=1, count=logits.shape[1], bitorder="little")
    return logits.where(torch.from_numpy(bits.view(bool)).to(logits.device), -math.inf)


def _drawn(logits: Tensor, temperatures: list[float], uniforms: list[float]) -> list[list[float]]:
    """Each row's token and its log-prob, with one copy to the device and one back."""
    logits = logits.float()
    is_sampled = any(temperatures)
    if is_sampled:
        temperatures = [own and min(max(own, _COLDEST), 1 / _COLDEST) for own in temperatures]
        scales, draws = logits.new_tensor([temperatures, uniforms])[..., None]
        if not set(temperatures) <= {0, 1}:
            logits = logits / scales.masked_fill(scales == 0, 1)
    logprobs = logits.log_softmax(dim=-1)
    if is_sampled:
        cumulative = logprobs.exp().cumsum_(dim=-1)
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
        tokens.clamp_(max=logits.shape[1] - 1)  # where a row of NaN ends up
    if not all(temperatures):
        likeliest = logprobs.argmax(dim=-1, keepdim=True)
        tokens = likeliest.where(scales == 0, tokens) if is_sampled else likeliest
    # Float32 holds any id below 16 million exactly.
    drawn: list[list[float]] = torch.cat([tokens, logprobs.gather(-1, tokens)], dim=1).tolist()
    if any(math.isnan(logprob) for _, logprob in drawn):  # one NaN logit fills its whole row
        raise FloatingPointError("the model's logits are not finite")
    return drawn
