"""Transcripts as flat token sequences."""

from collections.abc import Sequence
from dataclasses import dataclass

from parl.episode import Transcript, Turn

# By a turn's `id`, what is added to the advantage of each of its sampled tokens.
Bonuses = dict[int, list[float]]


@dataclass(frozen=True)
class TokenSequence:
    """One agent's context. Only the tokens at `targets` carry loss, whatever their ids are."""

    ids: list[int]
    targets: list[int]
    sampler_logprobs: list[float]
    advantage: float = 0.0
    bonuses: Sequence[float] = ()  # none, or one for each target
    weight: float = 1.0  # of each target in the mean loss
    masks: Sequence[bytes] = ()  # none, or one for each target, which is empty without a grammar


def to_sequences(
    transcript: Transcript, advantage: float = 0.0, bonuses: Sequence[Bonuses] = ()
) -> list[TokenSequence]:
    """One for each context that the agent had, so that a turn is learned where it was sampled.

    Every trainable turn is a target and gets the episode's whole advantage.
    """
    return [_to_sequence(turns, advantage, bonuses) for turns in transcript.segments]


def _to_sequence(turns: list[Turn], advantage: float, bonuses: Sequence[Bonuses]) -> TokenSequence:
    ids: list[int] = []
    targets: list[int] = []
    logprobs: list[float] = []
    added: list[float] = []
    masks: list[bytes] = []
    for turn in turns:
        ids += turn.context_ids
        if turn.trainable:
            targets += range(len(ids), len(ids) + len(turn.sampled_ids))
            logprobs += turn.logprobs or ()
            masks += turn.masks or [b""] * len(turn.sampled_ids)
            given = (it[id(turn)] for it in bonuses if id(turn) in it)
            added += map(sum, zip([0.0] * len(turn.sampled_ids), *given, strict=True))
        ids += turn.sampled_ids
    return TokenSequence(
        ids, targets, logprobs, advantage, added if any(added) else (), masks=masks
    )
