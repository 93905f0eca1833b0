"""What remains of one agent's budget, and how it is shared among its sub-agents."""

import math
from typing import NamedTuple, Self

from parl.episode import StopReason, Turn
from parl.swarm.budget import Budget


class Allowance(NamedTuple):
    steps: int
    tokens: int  # for the agent and all beneath it
    modelled_seconds: float

    @classmethod
    def of(cls, budget: Budget) -> Self:
        return cls(budget.critical_steps, budget.tokens, budget.modelled_seconds or math.inf)

    @property
    def spent(self) -> StopReason | None:
        if self.steps <= 0:
            return StopReason.STEP_BUDGET
        if self.tokens <= 0:
            return StopReason.TOKEN_BUDGET
        return StopReason.LATENCY_BUDGET if self.modelled_seconds <= 0 else None

    def after(self, turn: Turn) -> Self:
        """Without the tokens of the tasks that it left running."""
        tokens = turn.tokens + sum(agent.total_tokens for agent in turn.waited_for)
        seconds = self.modelled_seconds - turn.modelled_seconds
        return type(self)(self.steps - turn.critical_steps, self.tokens - tokens, seconds)

    def without(self, tokens: int) -> Self:
        return self._replace(tokens=self.tokens - tokens) if tokens else self

    def for_each_subagent(self, turn: Turn, budget: Budget) -> Self:
        """Equal shares keep the token budget exact, whichever sub-agent finishes first. An agent
        that works on meanwhile keeps one for itself."""
        goes_on = len(turn.waited_for) < len(turn.subagents)
        share = self.tokens // max(len(turn.subagents) + goes_on, 1)
        tokens = min(share, budget.subagent_tokens or share)
        return self._replace(steps=min(self.steps, budget.subagent_steps), tokens=tokens)
