"""ThreadWeaver: a reward for the share of a correct episode's tokens off the critical path."""

from collections.abc import Container

from pydantic import Field, NonNegativeFloat

from parl.episode import Episode
from parl.method import reward

_MOST_ACCELERATION = 0.2


class RewardSettings(reward.RewardSettings, frozen=True):
    acceleration_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of ThreadWeaver's reward for tokens written in parallel. The "
        "paper's is 0.5.",
    )

    def terms(self, out_of_reach: Container[str]) -> dict[str, reward.Term]:
        return super().terms(out_of_reach) | {"acceleration": self.r_acceleration}

    def r_acceleration(self, episode: Episode) -> float:
        top = episode.orchestrator
        if not (self.is_correct(episode) and top.total_tokens):
            return 0.0
        return min(1 - top.critical_tokens / top.total_tokens, _MOST_ACCELERATION)
