"""The reward: a weighted sum of terms, of which the settings choose the weights."""

import inspect
import math
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, SupportsFloat, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from parl.episode import Episode
from parl.errors import ParlError
from parl.method import terms
from parl.method.schedules import linear, three_phase
from parl.traits import Trait

if TYPE_CHECKING:
    from torch import Tensor

Number = TypeVar("Number", float, "Tensor")
# What terms and algorithms remember, each under a key of its own. Checkpoints keep it as JSON.
State = dict[str, Any]
# `(episode)` gives a number. `(group, update, state)` gives one for each episode of the group.
Term = Callable[..., Any]

# The terms that mean the same at every update, beside the user's own.
_VALIDATED = ("steps", "seconds", "cost", "needless", "supported")
# Logged whatever their weight, since they show collapse and spurious parallelism.
_ALWAYS_MEASURED = ("parallel", "finish", "steps", "needless")


def _listed(names: object) -> object:
    return [names] if isinstance(names, str) else names


def _merit(episode: Episode) -> float:
    """What a bonus is scaled by. A negative score would make it pay for being slow."""
    return max(episode.score or 0.0, 0.0)


class RewardSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A subclass adds a term with a field `NAME_weight`, and `NAME` in `terms`."""

    form: Literal["report", "staged", "three-phase"] = Field(
        default="report",
        description="How the two annealed bonuses are combined with the score: `report` (Kimi "
        "K2.5), `staged` (open-parl) or `three-phase` (Aegir).",
    )
    parallel_weight: NonNegativeFloat = Field(
        default=0.1,
        description="The initial weight of the bonus for starting sub-agents (λ1, or λ).",
    )
    finish_weight: NonNegativeFloat = Field(
        default=0.1,
        description="The initial weight of the bonus for sub-agents that finish real work (λ2).",
    )
    anneal_over: PositiveFloat = Field(
        default=1.0,
        description="The share of training over which the `parallel` and `finish` weights fall to "
        "0. Above 1, they never reach 0.",
    )
    parallel_cap: PositiveInt = Field(
        default=12, description="The number of sub-agents at which the `parallel` bonus is full."
    )
    success_score: float = Field(
        default=0.5, gt=0, le=1, description="The lowest score that counts as correct."
    )
    score_weight: NonNegativeFloat = Field(
        default=1.0, description="The weight of the task's score."
    )
    steps_weight: NonNegativeFloat = Field(
        default=0.3,
        description="The weight of the bonus for fewer critical steps. With no tools and "
        "`budget.subagents=0`, the default is 0.",
    )
    seconds_weight: NonNegativeFloat = Field(
        default=0.0, description="The weight of the bonus for fewer modelled seconds."
    )
    seconds_scale: PositiveFloat = Field(
        default=120.0, description="The modelled seconds at which the `seconds` bonus is 0."
    )
    cost_weight: NonNegativeFloat = Field(
        default=0.0, description="The weight of the bonus for a low cost."
    )
    cost_scale: PositiveFloat = Field(
        default=1.0, description="The cost of an episode at which the `cost` bonus is 0."
    )
    needless_weight: NonNegativeFloat = Field(
        default=0.3,
        description="The weight of the penalty for delegation that saved no step. With a "
        "`program`, the default is 0.",
    )
    supported_weight: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of the bonus for values that stand in what the agents read.",
    )
    own_terms: Annotated[list[str], BeforeValidator(_listed), Trait.FUNCTION] = Field(
        default_factory=list,
        description="Your own terms, as `file.py:function`. Each is added with weight 1.",
    )

    @model_validator(mode="after")
    def _score_is_never_punished(self) -> Self:
        if self.form == "staged" and self.parallel_weight > 1:
            raise ValueError("the staged form weighs the score by 1 − parallel_weight; keep it ≤ 1")
        return self

    def is_correct(self, episode: Episode) -> bool:
        return (episode.score or 0.0) >= self.success_score

    def terms(self, out_of_reach: Container[str]) -> dict[str, Term]:
        """By name. `out_of_reach` names the tools that only sub-agents have."""
        is_staged = self.form == "staged"
        return {
            "parallel": lambda e: terms.r_parallel(e.orchestrator, self.parallel_cap),
            "finish": lambda e: terms.r_finish(e.orchestrator),
            "score": lambda e: e.score * self.is_correct(e) if is_staged else e.score,
            "steps": lambda e: terms.r_steps(
                e.orchestrator, _merit(e), e.step_budget or e.orchestrator.critical_steps
            ),
            "seconds": lambda e: terms.r_seconds(e.orchestrator, _merit(e), self.seconds_scale),
            "cost": lambda e: terms.r_cost(e.cost, _merit(e), self.cost_scale),
            "needless": lambda e: terms.r_needless(e.orchestrator, _merit(e), out_of_reach),
            "supported": lambda e: terms.r_supported(e.supported, _merit(e)),
        }

    def weights(self, progress: float) -> dict[str, float]:
        """The weight of each of `terms`, with `progress` of training done."""
        weights = {
            key.removesuffix("_weight"): value for key, value in self if key.endswith("_weight")
        }
        left = linear(1.0, 0.0, progress / self.anneal_over)
        parallel, finish = self.parallel_weight * left, self.finish_weight * left
        if self.form == "three-phase":
            parallel, finish = three_phase(progress)
        if self.form == "staged":
            finish, weights["score"] = 0.0, (1 - parallel) * self.score_weight
        return weights | {"parallel": parallel, "finish": finish}


@dataclass(frozen=True)
class Reward:
    """One episode's terms before they are weighted, and their weights."""

    episode: Episode
    terms: dict[str, float]
    weights: Mapping[str, float]
    counts: bool = True  # unless an algorithm withholds it

    @property
    def total(self) -> float:
        return self.counts * sum(self.weights[name] * value for name, value in self.terms.items())


class Rewarder:
    """Rewards scored episodes. `own_terms` are the user's, by name, and have weight 1."""

    def __init__(
        self,
        settings: RewardSettings,
        own_terms: Mapping[str, Term] | None = None,
        out_of_reach: Container[str] = (),
    ) -> None:
        self._settings = settings
        self._own_weights = dict.fromkeys(own_terms or (), 1.0)
        self._terms = {**settings.terms(out_of_reach), **(own_terms or {})}
        self._of_groups = {name for name, term in self._terms.items() if takes_a_group(term)}
        self.state: State = {}

    def __call__(self, group: Sequence[Episode], progress: float, update: int) -> list[Reward]:
        """The rewards of one task's episodes. Updates count from 1."""
        weights = self._settings.weights(progress) | self._own_weights
        names = [name for name, weight in weights.items() if weight or name in _ALWAYS_MEASURED]
        values = {name: self._measure(name, group, update) for name in names if group}
        return [
            Reward(episode, {name: values[name][number] for name in names}, weights)
            for number, episode in enumerate(group)
        ]

    def validation_reward(self, episode: Episode) -> float:
        """The score and the terms that never change, by which checkpoints of any age compare."""
        weights = self._settings.weights(1.0) | self._own_weights
        names = [name for name in (*_VALIDATED, *self._own_weights) if name not in self._of_groups]
        values = {name: self._measure(name, [episode], update=1)[0] for name in names}
        return (episode.score or 0.0) + Reward(episode, values, weights).total

    def _measure(self, name: str, group: Sequence[Episode], update: int) -> list[float]:
        term, task = self._terms[name], group[0].task_id
        try:
            if name in self._of_groups:
                values = list(term(group, update, self.state))
            else:
                values = list(map(term, group))
        except ParlError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ParlError(f"the term {name} failed on task {task}: {cause}") from error
        return one_number_each(values, group, f"the term {name}")


def takes_a_group(term: Term) -> bool:
    return list(inspect.signature(term).parameters)[:1] == ["group"]


def one_number_each(values: Sequence[Any], group: Sequence[Episode], source: str) -> list[float]:
    """What a user's code gave for a group, checked before it can reach the weights."""
    task = group[0].task_id
    if len(values) != len(group):
        raise ParlError(f"{source} gave {len(values)} values for {len(group)} episodes of {task}")
    for value in values:
        if not _is_finite(value):
            raise ParlError(f"{source} gave {value!r} on task {task}; it must be a finite number")
    return list(map(float, values))


def _is_finite(value: object) -> bool:
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):  # such as an array's
        return isinstance(value, SupportsFloat) and math.isfinite(value)
    return False


def staged_parts(weight: float, r_parallel: Number, outcome: Number) -> tuple[Number, Number]:
    """The two summands of λ·r_parallel + (1 − λ)·outcome."""
    return weight * r_parallel, (1 - weight) * outcome
