"""What the swarm needs from whoever produces an agent's turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from parl.episode import Transcript, Turn
from parl.swarm.tools import Tool


class ContextFull(Exception):
    """The conversation leaves the model no room to write."""


@dataclass(frozen=True)
class Sampling:
    """How to draw one turn. There is no top-p or top-k: the loss assumes the full distribution."""

    max_tokens: int
    temperature: float  # 0 takes the likeliest token
    seed: int
    # The JSON schema of the reply, for an endpoint that can keep to one.
    schema: Mapping[str, Any] | None = field(default=None, compare=False)
    # A Lark grammar of that schema, or else of the turn in parl's call format.
    grammar: str | None = None
    stop: Sequence[str] = ()  # texts after which nothing of a turn is kept


@dataclass(frozen=True)
class Completion:
    """Sampled ids, the stop token included, and their log-probs after temperature."""

    token_ids: list[int]
    logprobs: list[float]
    weights_version: int
    masks: Sequence[bytes] = ()  # under a grammar, as in `Turn`


class TokenEngine(Protocol):
    """Ids in, ids and log-probs out. Whatever learns needs this level."""

    @property
    def context_length(self) -> int: ...

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion: ...


class ChatEngine(Protocol):
    """A conversation in, its next turn out."""

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn: ...
