"""What the swarm needs from whoever produces an agent's turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from parl.episode import Transcript, Turn
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.swarm.tools import Tool


class ContextFull(Exception):
    """The conversation leaves the model no room to write."""


class Outage(Exception):
    """The error for a model, tool or judge that is down. Raise it from your own tool or score.

    The policy is not at fault, so the episode is not scored. Other exceptions from a tool go back
    to the model as the call's result.

    Example:
        >>> import parl
        >>> def stock(part: str) -> int:
        ...     raise parl.Outage("the warehouse does not answer")
        >>> stock("A123")
        Traceback (most recent call last):
        parl.swarm.engine.Outage: the warehouse does not answer
    """


class Halt(ParlError):
    """No episode may go on, as when the spending cap is reached."""


class OutOfMemory(Halt):
    """Not even one turn fits. Leaving its episode out would drop the long ones in silence."""


@dataclass(frozen=True)
class Sampling:
    """How to draw one turn. There is no top-p or top-k: the loss assumes the full distribution."""

    max_tokens: int
    temperature: float  # 0 takes the likeliest token
    seed: int
    # The JSON schema of the reply, for an endpoint that can keep to one.
    schema: Mapping[str, Any] | None = field(default=None, compare=False)
    # A Lark grammar of the turn in parl's call format, for an engine that can keep to one.
    grammar: str | None = None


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
        self, transcript: Transcript, tools: Sequence["Tool"], sampling: Sampling
    ) -> Turn: ...
