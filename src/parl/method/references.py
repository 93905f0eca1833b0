"""TRACE and Toggle, which judge an episode against what its task's earlier successes cost."""

from collections.abc import Sequence
from statistics import fmean, quantiles
from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from parl.episode import Episode
from parl.method.schedules import linear

Cost = tuple[int, int]  # critical steps, and tool calls by all agents


class ToggleSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    period: NonNegativeInt = 0
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    percentile: Annotated[int, Field(gt=0, lt=100)] = 50
    length: Literal["total_tokens", "critical_tokens", "critical_steps"] = "total_tokens"


class CostHistory(BaseModel):
    """By task id. They are saved with each checkpoint, so that a resumed run has the same."""

    costs: dict[str, Cost] = {}
    lengths: dict[str, float] = {}

    def trace(self, group: Sequence[Episode], correct: Sequence[bool]) -> list[float]:
        """TRACE's term. The reference then tightens to the group's quickest success."""
        task, costs = group[0].task_id, list(map(_cost, group))
        successes = [cost for cost, right in zip(costs, correct, strict=True) if right]
        if not (successes or task in self.costs):
            return [0.0] * len(group)
        rounds, calls = self.costs.get(task) or min(successes)
        self.costs[task] = min([(rounds, calls), *successes])
        within = sorted({cost for cost in successes if cost[0] <= rounds and cost[1] <= calls})
        over = sorted(set(successes) - set(within))

        def term(cost: Cost, right: bool) -> float:
            if not right:
                return 0.0 if rounds <= cost[0] <= int(1.5 * rounds) else -0.1
            ranked, best, worst = (within, 0.2, 0.05) if cost in within else (over, -0.02, -0.1)
            return linear(best, worst, ranked.index(cost) / max(len(ranked) - 1, 1))

        return list(map(term, costs, correct))

    def toggle(
        self,
        group: Sequence[Episode],
        correct: Sequence[bool],
        settings: ToggleSettings,
        update: int,
    ) -> list[bool]:
        """Whose reward counts. A task's limit is fixed by its first group with a success."""
        task = group[0].task_id
        lengths: list[int] = [getattr(episode.orchestrator, settings.length) for episode in group]
        right = [length for length, is_right in zip(lengths, correct, strict=True) if is_right]
        if right and task not in self.lengths:
            cuts = quantiles(right * 2 if len(right) == 1 else right, n=100, method="inclusive")
            self.lengths[task] = cuts[settings.percentile - 1]
        is_limited = (
            (update - 1) // settings.period % 2 == 0
            and task in self.lengths
            and fmean(episode.score or 0.0 for episode in group) >= settings.threshold
        )
        return [not is_limited or length <= self.lengths[task] for length in lengths]


def _cost(episode: Episode) -> Cost:
    calls = sum(not call.is_delegation for call in episode.calls)
    return episode.orchestrator.critical_steps, calls
