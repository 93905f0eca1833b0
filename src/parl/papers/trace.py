"""TRACE, from HyperEyes: an episode is judged against its task's cheapest success so far."""

from collections.abc import Container, Sequence

from pydantic import Field, NonNegativeFloat

from parl.episode import Episode
from parl.method import reward
from parl.method.schedules import linear

Cost = tuple[int, int]  # critical steps, and tool calls by all agents


class RewardSettings(reward.RewardSettings, frozen=True):
    trace_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of TRACE's reward for needing no more steps and calls than the "
        "task's quickest success so far.",
    )

    def terms(self, out_of_reach: Container[str]) -> dict[str, reward.Term]:
        return super().terms(out_of_reach) | {"trace": self.r_trace}

    def r_trace(self, group: Sequence[Episode], update: int, state: reward.State) -> list[float]:
        """The task's reference then tightens to the group's quickest success."""
        references, task = state.setdefault("costs", {}), group[0].task_id
        successes = [_cost(episode) for episode in group if self.is_correct(episode)]
        if not (successes or task in references):
            return [0.0] * len(group)
        rounds, calls = references.get(task) or min(successes)
        references[task] = min([(rounds, calls), *successes])
        within = sorted({cost for cost in successes if cost[0] <= rounds and cost[1] <= calls})
        over = sorted(set(successes) - set(within))

        def term(episode: Episode) -> float:
            cost = _cost(episode)
            if not self.is_correct(episode):
                return 0.0 if rounds <= cost[0] <= int(1.5 * rounds) else -0.1
            ranked, best, worst = (within, 0.2, 0.05) if cost in within else (over, -0.02, -0.1)
            return linear(best, worst, ranked.index(cost) / max(len(ranked) - 1, 1))

        return list(map(term, group))


def _cost(episode: Episode) -> Cost:
    calls = sum(not call.is_delegation for call in episode.calls)
    return episode.orchestrator.critical_steps, calls
