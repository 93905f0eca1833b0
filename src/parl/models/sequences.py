"""Transcripts as flat token sequences."""

from collections.abc import Sequence
from dataclasses import dataclass

from parl.episode import Transcript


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
    is_skipped: bool = False  # it has no gradient to give, and still counts in the mean


def to_sequences(
    transcript: Transcript,
    advantage: float = 0.0,
    bonuses: Sequence[Sequence[float]] = (),
    weight: float = 1.0,
) -> list[TokenSequence]:
    """One for each context that the agent had, so that a turn is learned where it was sampled.

    Every trainable turn is a target and gets the whole advantage. `bonuses` has, for each turn,
    what is added to that for each of its sampled tokens.
    """
    sequences, bonuses_by_turn = [], iter(bonuses)
    for turns in transcript.segments:
        ids: list[int] = []
        targets: list[int] = []
        logprobs: list[float] = []
        added: list[float] = []
        masks: list[bytes] = []
        for turn in turns:
            own = next(bonuses_by_turn, ())
            ids += turn.context_ids
            if turn.trainable:
                targets += range(len(ids), len(ids) + len(turn.sampled_ids))
                logprobs += turn.logprobs or ()
                masks += turn.masks or [b""] * len(turn.sampled_ids)
                added += own
            ids += turn.sampled_ids
        kept = added if any(added) else ()
        sequences.append(TokenSequence(ids, targets, logprobs, advantage, kept, weight, masks))
    return sequences
