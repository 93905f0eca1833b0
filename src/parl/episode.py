"""The record of an episode: one tree of turns, and the counts that follow from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter

DROPPED = "(dropped)"


class StopReason(StrEnum):
    """Why an agent stopped. An episode's reason is its orchestrator's."""

    ANSWERED = "answered"
    STEP_BUDGET = "step_budget"
    SUBAGENT_BUDGET = "subagent_budget"
    TOKEN_BUDGET = "token_budget"
    TIME_BUDGET = "time_budget"
    LATENCY_BUDGET = "latency_budget"  # in modelled seconds
    TURN_TOO_LONG = "turn_too_long"
    CONTEXT_FULL = "context_full"
    ERROR = "error"
    OUTAGE = "outage"


@dataclass
class Note:
    """A sub-agent's tool result that was offered to the shared memory."""

    text: str
    admitted: bool
    reads: int = 0  # the other sub-agents that quoted it


@dataclass
class Call:
    """One tool call and its reply. A malformed call has failed before it could run."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str | None = None
    failed: bool = False
    subagent: Transcript | None = None
    id: str | None = None  # by which an endpoint pairs it with its result
    malformed: bool = False
    note: Note | None = None
    seconds: float = field(default=0.0, compare=False)  # without any wait for a rate limit
    cost: float = 0.0
    cached: bool = False
    each: list[Call] = field(default_factory=list)  # the calls that a fan-out stands for
    item: str | None = None  # what one of those was filled in with

    @property
    def parts(self) -> list[Call]:
        return self.each or [self]

    @property
    def is_delegation(self) -> bool:
        return self.name in ("create_subagent", "assign_task", "assign_each")

    def fail(self, reason: str) -> None:
        self.result = f"error: {reason}"
        self.failed = True


@dataclass
class Turn:
    """One step: what a model wrote, and the calls in it.

    `context_ids` is all that was appended to the context since the previous turn's
    `sampled_ids`, so joining the two over the turns gives exactly what the model saw. After a
    turn with `kept_turns` the context was rewritten, and `context_ids` is the whole of it.
    """

    text: str
    calls: list[Call] = field(default_factory=list)
    cut_off: StopReason | None = None  # the limit that ended it, if the model did not
    context_ids: list[int] = field(default_factory=list)
    sampled_ids: list[int] = field(default_factory=list)
    logprobs: list[float] | None = None
    weights_version: int | None = None
    trainable: bool = False
    reasoning: str = ""  # the thinking that came before the text
    reported_tokens: int = 0  # an endpoint gives a count in place of ids
    started: float = 0.0  # seconds since the episode began
    ended: float = 0.0
    queued: float = 0.0  # of that time, the wait for our own limit on an endpoint's requests
    input_tokens: int = 0  # the whole prompt, earlier turns included
    cost: float = 0.0
    modelled_seconds: float = 0.0  # with the slowest call that it waited for
    # If set, only so many turns up to this one stayed in the context, and only this one's results.
    kept_turns: int | None = None

    @property
    def parts(self) -> list[Call]:
        """Its calls, with each fan-out spelled out."""
        return [part for call in self.calls for part in call.parts]

    @property
    def subagents(self) -> list[Transcript]:
        return [call.subagent for call in self.parts if call.subagent]

    @property
    def tokens(self) -> int:
        return len(self.sampled_ids) or self.reported_tokens

    @property
    def critical_steps(self) -> int:
        return 1 + max((agent.critical_steps for agent in self.subagents), default=0)

    @property
    def critical_tokens(self) -> int:
        slowest = max((agent.critical_tokens for agent in self.subagents), default=0)
        return self.tokens + slowest

    @property
    def latency(self) -> float:
        waits = (call.subagent.latency if call.subagent else call.seconds for call in self.parts)
        return self.ended - self.started - self.queued + max(waits, default=0.0)

    @property
    def total_tokens(self) -> int:
        return self.tokens + sum(agent.total_tokens for agent in self.subagents)


@dataclass
class Transcript:
    """One agent's conversation. Its counts include the sub-agents that it started."""

    name: str
    system_prompt: str
    prompt: str
    turns: list[Turn] = field(default_factory=list)
    answer: str | None = None
    stop_reason: StopReason | None = None  # None while it runs
    error: str | None = None

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn.calls]

    @property
    def parts(self) -> list[Call]:
        return [part for turn in self.turns for part in turn.parts]

    @property
    def subagents(self) -> list[Transcript]:
        return [agent for turn in self.turns for agent in turn.subagents]

    def walk(self) -> Iterator[Transcript]:
        """This agent and all beneath it, at any depth, each before the ones that it started."""
        yield self
        for agent in self.subagents:
            yield from agent.walk()

    @property
    def descendants(self) -> list[Transcript]:
        return list(self.walk())[1:]

    @property
    def critical_steps(self) -> int:
        """Each turn, plus the steps of the slowest sub-agent that the turn waited for."""
        return sum(turn.critical_steps for turn in self.turns)

    @property
    def total_steps(self) -> int:
        return sum(len(agent.turns) for agent in self.walk())

    @property
    def critical_tokens(self) -> int:
        """Sampled tokens that had to be produced one after another."""
        return sum(turn.critical_tokens for turn in self.turns)

    @property
    def total_tokens(self) -> int:
        return sum(turn.total_tokens for turn in self.turns)

    @property
    def latency(self) -> float:
        """Seconds along the critical path, without the time spent in our own queues."""
        return sum(turn.latency for turn in self.turns)

    @property
    def modelled_seconds(self) -> float:
        """The critical path under the `latency.*` settings that it ran with."""
        return sum(turn.modelled_seconds for turn in self.turns)

    @property
    def stretches(self) -> list[list[Turn]]:
        """Its turns, split wherever the context was rewritten."""
        stretches: list[list[Turn]] = [[]]
        for number, turn in enumerate(self.turns):
            if number and self.turns[number - 1].kept_turns:
                stretches.append([])
            stretches[-1].append(turn)
        return stretches

    @property
    def token_ids(self) -> list[int]:
        """This agent's context, up to the end of its last turn."""
        ids: list[int] = []
        for turn in self.stretches[-1]:
            ids += turn.context_ids
            ids += turn.sampled_ids
        return ids

    @property
    def in_context(self) -> list[Turn]:
        """The turns that its next one sees, with `DROPPED` for the results that are gone."""
        for at in reversed(range(len(self.turns))):
            if kept := self.turns[at].kept_turns:
                emptied = [
                    replace(turn, calls=[replace(call, result=DROPPED) for call in turn.calls])
                    for turn in self.turns[at + 1 - kept : at]
                ]
                return emptied + self.turns[at:]
        return self.turns


@dataclass
class Episode:
    """One attempt at one task. Without a score it is left out of training and of means."""

    task_id: str
    kind: str
    orchestrator: Transcript
    score: float | None = None
    reward: float | None = None
    step_budget: int | None = None
    # Like `kind`, these are what the task says of itself. The default reward reads none of them.
    best_critical_steps: int | None = None
    width: int | None = None
    splittable: bool | None = None
    parts: dict[str, float] = field(default_factory=dict)  # of the score, by name
    unscored_because: str | None = None
    verdict: Turn | None = None  # the judge's reply, unless it came from the cache

    @property
    def turns(self) -> list[Turn]:
        """Every request to a model: those of all its agents, and the judge's."""
        turns = [turn for agent in self.orchestrator.walk() for turn in agent.turns]
        return [*turns, self.verdict] if self.verdict else turns

    @property
    def cost(self) -> float:
        return sum(turn.cost for turn in self.turns) + sum(call.cost for call in self.calls)

    @property
    def calls(self) -> list[Call]:
        """Those of all its agents, with each fan-out spelled out."""
        return [call for agent in self.orchestrator.walk() for call in agent.parts]

    def to_json(self) -> str:
        return _adapter().dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> Episode:
        return _adapter().validate_json(text)


class Lane(NamedTuple):
    """An agent's place in a timeline whose columns are critical steps."""

    agent: Transcript
    steps: list[int]  # of its turns, counted from 0
    is_critical: bool


def lanes_of(orchestrator: Transcript) -> Iterator[Lane]:
    starts = {id(orchestrator): (0, True)}
    for agent in orchestrator.walk():
        (step, is_critical), steps = starts[id(agent)], []
        for turn in agent.turns:
            steps.append(step)
            slowest = max(turn.subagents, key=lambda it: it.critical_steps, default=None)
            starts |= {id(it): (step + 1, is_critical and it is slowest) for it in turn.subagents}
            step += turn.critical_steps
        yield Lane(agent, steps, is_critical)


@cache
def _adapter() -> TypeAdapter[Episode]:
    return TypeAdapter(Episode)
