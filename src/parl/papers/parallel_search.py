"""ParallelSearch: rewards for splitting just those tasks that can be split, in few searches."""

from collections.abc import Container

from pydantic import Field, NonNegativeFloat

from parl.episode import Episode, StopReason
from parl.errors import ParlError
from parl.method import reward


class RewardSettings(reward.RewardSettings, frozen=True):
    success_weight: NonNegativeFloat = Field(
        default=0.0, description="The weight of ParallelSearch's reward for a correct answer."
    )
    format_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of ParallelSearch's reward for an episode whose calls all parse "
        "and which ends in an answer.",
    )
    decomposition_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of ParallelSearch's reward for splitting just the tasks that can "
        "be split. The tasks need a column `splittable`.",
    )
    search_count_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of ParallelSearch's reward for the right number of turns with "
        "calls. The tasks need a column `splittable`.",
    )

    def terms(self, out_of_reach: Container[str]) -> dict[str, reward.Term]:
        return super().terms(out_of_reach) | {
            "success": self.is_correct,
            "format": r_format,
            "decomposition": r_decomposition,
            "search_count": r_search_count,
        }


def r_format(episode: Episode) -> float:
    top = episode.orchestrator
    is_readable = not any(call.malformed for call in top.calls)
    return float(is_readable and top.stop_reason is StopReason.ANSWERED)


def r_decomposition(episode: Episode) -> float:
    branches = sum(
        bool(call.subagent) or not (call.failed or call.is_delegation)
        for turn in episode.orchestrator.turns[:1]
        for call in turn.parts
    )
    if _splits_at_once(episode):
        return 0.45 if branches > 1 else 0.0
    return 0.0 if branches > 1 else 0.15


def r_search_count(episode: Episode) -> float:
    """For one turn of calls where that is enough, and else for two or more."""
    searches = sum(bool(turn.calls) for turn in episode.orchestrator.turns)
    one_is_enough = _splits_at_once(episode) or episode.best_critical_steps == 2
    miss = searches - 1 if one_is_enough else min(searches, 2) - 2
    return 0.35 * (1 - abs(miss))


def _splits_at_once(episode: Episode) -> bool:
    if episode.splittable is None:
        raise ParlError(
            f"task {episode.task_id} needs a column `splittable` that is true or false, for "
            "reward.decomposition_weight and reward.search_count_weight"
        )
    return episode.splittable and not episode.splits_late
