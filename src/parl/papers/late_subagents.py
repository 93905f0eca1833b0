"""Late sub-agents: training begins with small ones, and others take over at a given update."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from parl.config.agents import AgentSettings
from parl.train.algorithm import SwarmAlgorithm
from parl.traits import Trait

if TYPE_CHECKING:
    from parl.config.settings import Settings


class LateSubagentSettings(AgentSettings, frozen=True):
    model: Annotated[str, Trait.MODEL] = Field(
        default="",
        description="The model of the sub-agents that take over, named as `subagent.model` is.",
    )
    from_update: NonNegativeInt = Field(
        default=0, description="The update at which these sub-agents take over. 0 is never."
    )

    @model_validator(mode="after")
    def _has_a_time(self) -> Self:
        if self.model and not self.from_update:
            raise ValueError("set from_update to the update at which it takes over")
        return self

    def has_taken_over(self, update: int) -> bool:
        return 0 < self.from_update <= update


class LateSubagents(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return bool(settings.late_subagent.from_update)

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings.subagent.shares_policy:
            raise ValueError("with subagent.shares_policy, no other sub-agents may be named")

    def forgets_best(self, update: int) -> bool:
        """The first that does not lose to the start takes over from the earlier sub-agents'."""
        return update == self.settings.late_subagent.from_update or super().forgets_best(update)
