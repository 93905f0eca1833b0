"""Transcripts as flat token sequences."""

from dataclasses import dataclass

from parl.episode import Transcript, Turn


@dataclass(frozen=True)
class TokenSequence:
    """One agent's context. Only the tokens at `targets` carry loss, whatever their ids are."""

    ids: list[int]
    targets: list[int]
    sampler_logprobs: list[float]
    advantage: float = 0.0


def to_sequences(transcript: Transcript, advantage: float = 0.0) -> list[TokenSequence]:
    """One for each context that the agent had, so that a turn is learned where it was sampled.

    Every trainable turn is a target and gets the episode's whole advantage.
    """
    return [_to_sequence(turns, advantage) for turns in transcript.stretches]


def _to_sequence(turns: list[Turn], advantage: float) -> TokenSequence:
    ids: list[int] = []
    targets: list[int] = []
    logprobs: list[float] = []
    for turn in turns:
        ids += turn.context_ids
        if turn.trainable:
            targets += range(len(ids), len(ids) + len(turn.sampled_ids))
            logprobs += turn.logprobs or ()
        ids += turn.sampled_ids
    return TokenSequence(ids, targets, logprobs, advantage)
