"""The three published forms of the PARL reward."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt

from parl.episode import Transcript
from parl.method import terms
from parl.method.schedules import linear, three_phase

if TYPE_CHECKING:
    from torch import Tensor

Number = TypeVar("Number", float, "Tensor")
Share = Annotated[float, Field(gt=0, le=1)]


class RewardSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    form: Literal["report", "staged", "three-phase"] = "report"
    parallel_weight: NonNegativeFloat = 0.1
    finish_weight: NonNegativeFloat = 0.1
    anneal_over: Share = 1.0
    parallel_cap: PositiveInt = 12
    success_score: Share = 0.5
    steps_weight: NonNegativeFloat = 0.3

    def lambdas(self, progress: float) -> tuple[float, float]:
        """The weights of r_parallel and r_finish, with `progress` of training done."""
        if self.form == "three-phase":
            return three_phase(progress)
        left = linear(1.0, 0.0, progress / self.anneal_over)
        finish_weight = self.finish_weight if self.form == "report" else 0.0
        return self.parallel_weight * left, finish_weight * left


@dataclass(frozen=True)
class Reward:
    """The total, and its terms before they are weighted."""

    total: float
    r_parallel: float
    r_finish: float
    r_steps: float


def compute_reward(
    orchestrator: Transcript, score: float, settings: RewardSettings, budget: int, progress: float
) -> Reward:
    parallel = terms.r_parallel(orchestrator, settings.parallel_cap)
    finish = terms.r_finish(orchestrator)
    steps = terms.r_steps(orchestrator, score, budget)
    lambda_parallel, lambda_finish = settings.lambdas(progress)
    if settings.form == "staged":
        outcome = score if score >= settings.success_score else 0.0
        total = sum(staged_parts(lambda_parallel, parallel, outcome))
    else:
        total = lambda_parallel * parallel + lambda_finish * finish + score
    return Reward(total + settings.steps_weight * steps, parallel, finish, steps)


def lasting_reward(
    orchestrator: Transcript, score: float, settings: RewardSettings, budget: int
) -> float:
    """The reward without its annealed terms, by which checkpoints of any age can be compared."""
    return score + settings.steps_weight * terms.r_steps(orchestrator, score, budget)


def staged_parts(weight: float, r_parallel: Number, outcome: Number) -> tuple[Number, Number]:
    """The two summands of λ·r_parallel + (1 − λ)·outcome."""
    return weight * r_parallel, (1 - weight) * outcome
