"""The learners as the driver sees them: one algorithm."""

import asyncio
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from parl.models.sequences import TokenSequence
from parl.remote.exceptions import RemoteError
from parl.swarm.event_loop import gather, run_to_end
from parl.train.cluster.actors import RESUME, Died, RayActor
from parl.train.learners import PolicyLearner, Sums

_PING_SECONDS = 5


class LearnerGroup(PolicyLearner):
    """Every learner gets every call, since any of them may need the others to answer it."""

    def __init__(self, learners: Sequence[RayActor]) -> None:
        super().__init__()
        self._learners = learners
        self._version = 0

    @property
    def version(self) -> int:
        return self._version

    def accumulate(self, sequences: Sequence[TokenSequence]) -> list[Sums]:
        shares = even_shares(sequences, len(self._learners))
        return [sums for own in self._each("accumulate", [(s,) for s in shares]) for sums in own]

    def remember(self, sequences: Sequence[TokenSequence]) -> None:
        self._each("remember", [(share,) for share in even_shares(sequences, len(self._learners))])

    def step(self, tokens: float) -> float:
        self._version += 1
        return float(self.ask("step", tokens))

    def logprob_gap(self, sequence: TokenSequence) -> float:
        return float(self.ask("logprob_gap", sequence))

    def scale_learning_rate(self, factor: float) -> None:
        self.ask("scale_learning_rate", factor)

    def save_checkpoint(self, directory: Path) -> None:
        self.ask("save_checkpoint", directory.resolve())

    def load_checkpoint(self, directory: Path) -> None:
        self._version += 1
        self.ask("load_checkpoint", directory.resolve())

    def ask(self, method: str, *args: Any) -> Any:
        """The first learner's answer."""
        return self._each(method, [args] * len(self._learners))[0]

    def _each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        pairs = zip(self._learners, arguments, strict=True)
        try:
            return run_to_end(gather(learner.call(method, *args) for learner, args in pairs))
        except RemoteError as error:
            cause = error if isinstance(error, Died) else run_to_end(self._death()) or error
            raise RemoteError(f"{cause}\n{RESUME}") from None

    async def _death(self) -> Died | None:
        """A learner that has lost a peer can fail before Ray tells of the death."""
        try:
            await asyncio.wait_for(gather(one.ping() for one in self._learners), _PING_SECONDS)
        except Died as death:
            return death
        except TimeoutError:
            pass
        return None


def even_shares(sequences: Sequence[TokenSequence], count: int) -> list[list[TokenSequence]]:
    """About as many tokens in each. Neighbours stay together, because they share prefixes."""
    shares: list[list[TokenSequence]] = [[] for _ in range(count)]
    ends = list(accumulate(len(sequence.ids) for sequence in sequences))
    for sequence, end in zip(sequences, ends, strict=True):
        middle = end - len(sequence.ids) / 2
        shares[min(int(middle * count / ends[-1]), count - 1)].append(sequence)
    return shares
