"""Parallel-R1: a reward of ±1, but 1.2 for parallel work in the last two of every ten updates."""

from collections.abc import Container, Sequence

from pydantic import Field, NonNegativeFloat

from parl.episode import Episode
from parl.method import reward

_CYCLE, _ACCURACY_UPDATES = 10, 8


class RewardSettings(reward.RewardSettings, frozen=True):
    alternating_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of Parallel-R1's reward, which pays extra for parallel work in "
        "two of every ten updates.",
    )

    def terms(self, out_of_reach: Container[str]) -> dict[str, reward.Term]:
        return super().terms(out_of_reach) | {"alternating": self.r_alternating}

    def r_alternating(
        self, group: Sequence[Episode], update: int, state: reward.State
    ) -> list[float]:
        pays_for_parallel = (update - 1) % _CYCLE >= _ACCURACY_UPDATES

        def term(episode: Episode) -> float:
            if not self.is_correct(episode):
                return -1.0
            is_parallel = any(len(turn.subagents) > 1 for turn in episode.orchestrator.turns)
            return 1.2 if is_parallel and pays_for_parallel else 1.0

        return list(map(term, group))
