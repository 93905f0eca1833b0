"""The reward: a weighted sum of terms, of which the settings choose the weights."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeVar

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
from parl.method import related, terms
from parl.method.references import CostHistory, ToggleSettings
from parl.method.schedules import linear, three_phase
from parl.traits import Trait

if TYPE_CHECKING:
    from torch import Tensor

Number = TypeVar("Number", float, "Tensor")
Term = Callable[[Episode], float]

# The terms that mean the same at every update, beside the user's own.
_LASTING = ("steps", "seconds", "cost", "needless", "supported")
# Logged whatever their weight, since they show collapse and spurious parallelism.
_ALWAYS_MEASURED = ("parallel", "finish", "steps", "needless")


def _listed(names: object) -> object:
    return [names] if isinstance(names, str) else names


class RewardSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    form: Literal["report", "staged", "three-phase"] = "report"
    parallel_weight: NonNegativeFloat = 0.1
    finish_weight: NonNegativeFloat = 0.1
    anneal_over: PositiveFloat = 1.0
    parallel_cap: PositiveInt = 12
    success_score: Annotated[float, Field(gt=0, le=1)] = 0.5
    score_weight: NonNegativeFloat = 1.0
    steps_weight: NonNegativeFloat = 0.3
    seconds_weight: NonNegativeFloat = 0.0
    seconds_scale: PositiveFloat = 120.0
    cost_weight: NonNegativeFloat = 0.0
    cost_scale: PositiveFloat = 1.0
    needless_weight: NonNegativeFloat = 0.3
    supported_weight: NonNegativeFloat = 0.0
    success_weight: NonNegativeFloat = 0.0
    format_weight: NonNegativeFloat = 0.0
    structure_weight: NonNegativeFloat = 0.0
    decomposition_weight: NonNegativeFloat = 0.0
    search_count_weight: NonNegativeFloat = 0.0
    acceleration_weight: NonNegativeFloat = 0.0
    alternating_weight: NonNegativeFloat = 0.0
    trace_weight: NonNegativeFloat = 0.0
    own_terms: Annotated[list[str], BeforeValidator(_listed), Trait.FUNCTION] = []
    advantage: Literal["centred", "dler", "per-term"] = "centred"
    toggle: ToggleSettings = ToggleSettings()

    @model_validator(mode="after")
    def _score_is_never_punished(self) -> Self:
        if self.form == "staged" and self.parallel_weight > 1:
            raise ValueError("the staged form weighs the score by 1 − parallel_weight; keep it ≤ 1")
        return self

    def weights(self, progress: float) -> dict[str, float]:
        """Each built-in term's weight, with `progress` of training done."""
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

    terms: dict[str, float]
    weights: Mapping[str, float]
    counts: bool = True  # unless Toggle withholds it

    @property
    def total(self) -> float:
        return self.counts * sum(self.weights[name] * value for name, value in self.terms.items())


class Rewarder:
    """Rewards scored episodes. `own_terms` are the user's, by name, and have weight 1.

    `out_of_reach` names the tools that only sub-agents have.
    """

    def __init__(
        self,
        settings: RewardSettings,
        own_terms: Mapping[str, Term] | None = None,
        out_of_reach: Container[str] = (),
    ) -> None:
        self._out_of_reach = out_of_reach
        self._settings = settings
        self._own_terms = dict(own_terms or {})
        self.references = CostHistory()

    def __call__(self, group: Sequence[Episode], progress: float, update: int) -> list[Reward]:
        """The rewards of one task's episodes. Updates count from 1."""
        settings = self._settings
        weights = settings.weights(progress) | dict.fromkeys(self._own_terms, 1.0)
        wanted = [name for name, weight in weights.items() if weight or name in _ALWAYS_MEASURED]
        values = [self._measure(episode, wanted, update) for episode in group]
        correct = list(map(self._is_correct, group))
        if group and settings.trace_weight:
            for each, value in zip(values, self.references.trace(group, correct), strict=True):
                each["trace"] = value
        counted = [True] * len(group)
        if group and settings.toggle.period:
            counted = self.references.toggle(group, correct, settings.toggle, update)
        return [Reward(each, weights, counts) for each, counts in zip(values, counted, strict=True)]

    def lasting(self, episode: Episode) -> float:
        """The score and the terms that never change, by which checkpoints of any age compare."""
        weights = self._settings.weights(1.0) | dict.fromkeys(self._own_terms, 1.0)
        values = self._measure(episode, [*_LASTING, *self._own_terms], update=1)
        return (episode.score or 0.0) + Reward(values, weights).total

    def _is_correct(self, episode: Episode) -> bool:
        return (episode.score or 0.0) >= self._settings.success_score

    def _measure(self, episode: Episode, names: Sequence[str], update: int) -> dict[str, float]:
        top, score, correct = episode.orchestrator, episode.score or 0.0, self._is_correct(episode)
        settings = self._settings
        formulas: dict[str, Term] = {
            "score": lambda _: score * correct if settings.form == "staged" else score,
            "parallel": lambda _: terms.r_parallel(top, settings.parallel_cap),
            "finish": lambda _: terms.r_finish(top),
            "steps": lambda _: terms.r_steps(top, score, episode.step_budget or top.critical_steps),
            "seconds": lambda _: terms.r_seconds(top, score, settings.seconds_scale),
            "cost": lambda _: terms.r_cost(episode.cost, score, settings.cost_scale),
            "needless": lambda _: terms.r_needless(top, score, self._out_of_reach),
            "supported": lambda _: terms.r_supported(episode.supported, score),
            "success": lambda _: float(correct),
            "format": lambda _: related.r_format(top),
            "structure": lambda _: related.r_structure(top),
            "decomposition": lambda _: related.r_decomposition(top, _splittable(episode)),
            "search_count": lambda _: related.r_search_count(top, _needs_one_search(episode)),
            "acceleration": lambda _: related.r_acceleration(top, correct),
            "alternating": lambda _: related.r_alternating(top, correct, update),
            **self._own_terms,
        }
        return {name: formulas[name](episode) for name in names if name in formulas}


def staged_parts(weight: float, r_parallel: Number, outcome: Number) -> tuple[Number, Number]:
    """The two summands of λ·r_parallel + (1 − λ)·outcome."""
    return weight * r_parallel, (1 - weight) * outcome


def _splittable(episode: Episode) -> bool:
    """In ParallelSearch's sense: in the first turn."""
    if episode.splittable is None:
        raise ParlError(
            f"task {episode.task_id} needs a column `splittable` that is true or false, for "
            "reward.decomposition_weight and reward.search_count_weight"
        )
    return episode.splittable and not episode.splits_late


def _needs_one_search(episode: Episode) -> bool:
    return _splittable(episode) or episode.best_critical_steps == 2
