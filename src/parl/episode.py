"""The record of an episode: one tree of turns, and the counts that follow from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from parl.cells import FilledTable
from parl.cells import Source as Source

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
    CANCELLED = "cancelled"  # by the agent that started it
    PROGRAM_FAILED = "program_failed"  # a user's own raised an error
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
    """One tool call and its result.

    Attributes:
        name: The tool's name.
        arguments: What the model passed, by parameter.
        result: The text that the model gets back, or None until there is one.
        failed: Whether the result is an error.
        subagent: The conversation of the sub-agent that it started, if any.
        id: What an endpoint pairs it with its result by.
        malformed: Whether it could not be parsed, and so failed before it could run.
        note: Its result as it was offered to the sub-agents' shared memory.
        seconds: How long the tool took, without any wait for a rate limit.
        cost: What was paid for it.
        cached: Whether the result was reused, from the cache or from an equal call.
        each: The calls that a fan-out (`assign_each` or `call_each`) stands for.
        item: What one of those calls was filled in with.
        sources: The passages of a corpus that its result shows. None for other tools.
        item_is_row: Whether the item is a row of an earlier result, and so may have several cells.
        awaited: The numbers of the started tasks whose replies a `wait_for` got.
        waited_steps: The critical steps by which the last of those ended after this turn.
        waited_tokens: The same in critical tokens.
        table: The table that a `fill_table` made. `each` has the workers that read its cells.
        answer: The episode's answer, if this call gives it.

    Example:
        >>> from parl.episode import Call
        >>> call = Call("stock", {"part": "A123"})
        >>> call.fail("no such part")
        >>> call.failed, call.result
        (True, 'error: no such part')
    """

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str | None = None
    failed: bool = False
    subagent: Transcript | None = None
    id: str | None = None
    malformed: bool = False
    note: Note | None = None
    seconds: float = field(default=0.0, compare=False)
    cost: float = 0.0
    cached: bool = False
    each: list[Call] = field(default_factory=list)
    item: str | None = None
    sources: list[Source] | None = None
    item_is_row: bool = False
    awaited: list[int] = field(default_factory=list)
    waited_steps: int = 0
    waited_tokens: int = 0
    table: FilledTable | None = None
    answer: str | None = None

    @property
    def parts(self) -> list[Call]:
        """The calls of a fan-out, or else this call alone."""
        return self.each or [self]

    @property
    def is_delegation(self) -> bool:
        """Whether it defines a sub-agent, assigns work to sub-agents or waits for them."""
        if self.name in ("start_task", "wait_for"):
            # A user's own tool may have such a name. Ours take no time when they are refused.
            return self.is_background or bool(self.awaited) or (self.failed and not self.seconds)
        ours = ("create_subagent", "assign_task", "assign_each", "fill_table")
        return self.name in ours or self.subagent is not None

    @property
    def is_background(self) -> bool:
        """Whether it started a sub-agent and did not wait for it."""
        return self.name == "start_task" and self.subagent is not None

    def fail(self, reason: str) -> None:
        """Mark the call as failed, with the reason as its result."""
        self.result = f"error: {reason}"
        self.failed = True


@dataclass
class Opening:
    """What a program sent where it began a new conversation.

    Attributes:
        system_prompt: Its instructions.
        prompt: The user's first message.
        earlier: The turns that it gave as already taken.
        tools: Each tool's `name`, `description` and `parameters`.
    """

    system_prompt: str
    prompt: str
    earlier: list[Turn] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Turn:
    """One step of an agent: what the model wrote, and the tool calls in it.

    Joining `context_ids` and `sampled_ids` over the turns gives exactly what the model saw. After
    a turn with `kept_turns`, and at one with an `opening`, `context_ids` is the whole context.

    Attributes:
        text: What the model wrote after any thinking.
        calls: Its tool calls. A turn without any is the agent's answer.
        cut_off: The limit that ended it, if the model did not.
        context_ids: All that was appended to the context since the last turn's `sampled_ids`.
        sampled_ids: The tokens that the model wrote.
        logprobs: Their log-probs when they were sampled.
        weights_version: The version of the weights that sampled them.
        trainable: Whether the loss covers its tokens.
        reasoning: The thinking that came before the text.
        reported_tokens: The count that an endpoint gives in place of `sampled_ids`.
        started: When the model was asked, in seconds since the episode began.
        ended: When the model had replied, on the same clock.
        queued: The part of that time spent waiting for our own limit on an endpoint's requests.
        input_tokens: The length of the whole prompt, earlier turns included.
        cost: What was paid for the request, without its calls.
        modelled_seconds: Its time under the `latency.*` settings, with its slowest call.
        kept_turns: If set, only so many turns up to this one stayed in the context, and only
            this one's results.
        opening: In a program's episode, the new conversation that this turn begins.
        follow_up: What a program said as the user after this turn and its results.
        critical_path: In a program's episode, the critical steps and tokens up to the next turn.
        attached: The fields that a provider added to the message, and then to each call. They go
            back to it with the next request, and are not saved.
        masks: Under a grammar, what was allowed in each sampled token's place, as a bit for each
            id, lowest first. `logprobs` are among those. They are not saved.

    Example:
        >>> from parl.episode import Call, Turn
        >>> turn = Turn("", [Call("stock", {"part": "A123"})], sampled_ids=[7, 8, 9])
        >>> turn.tokens, turn.critical_steps
        (3, 1)
    """

    text: str
    calls: list[Call] = field(default_factory=list)
    cut_off: StopReason | None = None
    context_ids: list[int] = field(default_factory=list)
    sampled_ids: list[int] = field(default_factory=list)
    logprobs: list[float] | None = None
    weights_version: int | None = None
    trainable: bool = False
    reasoning: str = ""
    reported_tokens: int = 0
    started: float = 0.0
    ended: float = 0.0
    queued: float = 0.0
    input_tokens: int = 0
    cost: float = 0.0
    modelled_seconds: float = 0.0
    kept_turns: int | None = None
    opening: Opening | None = None
    follow_up: str = ""
    critical_path: tuple[int, int] | None = None
    attached: Annotated[list[dict[str, Any]], Field(exclude=True)] = field(
        default_factory=list, compare=False, repr=False
    )
    masks: Annotated[list[bytes], Field(exclude=True)] = field(
        default_factory=list, compare=False, repr=False
    )

    @property
    def parts(self) -> list[Call]:
        """Its calls, with each fan-out spelled out."""
        return [part for call in self.calls for part in call.parts]

    @property
    def subagents(self) -> list[Transcript]:
        """The sub-agents that its calls started."""
        return [
            part.subagent for call in self.calls for part in call.each or (call,) if part.subagent
        ]

    @property
    def waited_for(self) -> list[Transcript]:
        """Those of its sub-agents that had to end before the next turn."""
        if not self.subagents:  # as in most turns, and each is asked many times
            return []
        return [call.subagent for call in self.parts if call.subagent and not call.is_background]

    @property
    def tokens(self) -> int:
        """How many tokens the model wrote."""
        return len(self.sampled_ids) or self.reported_tokens

    @property
    def critical_steps(self) -> int:
        """One, plus the most critical steps that it waited for any sub-agent."""
        if self.critical_path:
            return self.critical_path[0]
        waits = [call.waited_steps for call in self.calls]
        return 1 + max([0, *waits, *[agent.critical_steps for agent in self.waited_for]])

    @property
    def critical_tokens(self) -> int:
        """Its tokens, plus the most critical tokens that it waited for any sub-agent."""
        if self.critical_path:
            return self.critical_path[1]
        waits = [call.waited_tokens for call in self.calls]
        return self.tokens + max([0, *waits, *[agent.critical_tokens for agent in self.waited_for]])

    @property
    def latency(self) -> float:
        """Measured seconds of writing it and of its slowest call, without our own queues."""
        waits = [agent.latency for agent in self.waited_for] + [call.seconds for call in self.parts]
        return self.ended - self.started - self.queued + max(waits, default=0.0)

    @property
    def total_tokens(self) -> int:
        """Its tokens and those of all its sub-agents."""
        return self.tokens + sum(agent.total_tokens for agent in self.subagents)


@dataclass
class Transcript:
    """One agent's conversation. Its counts include the sub-agents that it started.

    Attributes:
        name: "orchestrator", or the sub-agent's name.
        system_prompt: Its instructions.
        prompt: The question, or the task that it was assigned.
        turns: Its own turns, in order.
        answer: Its final reply, or None if it gave none.
        stop_reason: Why it stopped, or None while it runs.
        error: The message of the outage or error that stopped it.

    Example:
        >>> from parl.episode import Call, Transcript, Turn
        >>> helpers = [Transcript("clerk", "", part, [Turn("20")]) for part in ("A1", "B2")]
        >>> delegating = Turn("", [Call("assign_task", subagent=own) for own in helpers])
        >>> top = Transcript("orchestrator", "", "How many in all?", [delegating, Turn("40")])
        >>> top.critical_steps, top.total_steps
        (3, 4)
    """

    name: str
    system_prompt: str
    prompt: str
    turns: list[Turn] = field(default_factory=list)
    answer: str | None = None
    stop_reason: StopReason | None = None
    error: str | None = None

    @property
    def calls(self) -> list[Call]:
        """Its own calls, as the model wrote them."""
        return [call for turn in self.turns for call in turn.calls]

    @property
    def parts(self) -> list[Call]:
        """Its own calls, with each fan-out spelled out."""
        return [part for turn in self.turns for part in turn.parts]

    @property
    def subagents(self) -> list[Transcript]:
        """The sub-agents that it started itself."""
        return [agent for turn in self.turns for agent in turn.subagents]

    def walk(self) -> Iterator[Transcript]:
        """Yield this agent and all beneath it, each before the ones that it started."""
        yield self
        for agent in self.subagents:
            yield from agent.walk()

    @property
    def descendants(self) -> list[Transcript]:
        """All the agents beneath it, at any depth."""
        return list(self.walk())[1:]

    @property
    def critical_steps(self) -> int:
        """The steps on the critical path: each turn, plus those of its slowest sub-agent."""
        return sum(turn.critical_steps for turn in self.turns)

    @property
    def total_steps(self) -> int:
        """The number of turns, its own and all its sub-agents'."""
        return sum(len(agent.turns) for agent in self.walk())

    @property
    def critical_tokens(self) -> int:
        """Sampled tokens that had to be produced one after another."""
        return sum(turn.critical_tokens for turn in self.turns)

    @property
    def total_tokens(self) -> int:
        """The number of sampled tokens, its own and all its sub-agents'."""
        return sum(turn.tokens for agent in self.walk() for turn in agent.turns)

    @property
    def latency(self) -> float:
        """Seconds along the critical path, without the time spent in our own queues."""
        return sum(turn.latency for turn in self.turns)

    @property
    def modelled_seconds(self) -> float:
        """The critical path under the `latency.*` settings that it ran with."""
        return sum(turn.modelled_seconds for turn in self.turns)

    @property
    def segments(self) -> list[list[Turn]]:
        """Its turns, split wherever the context was rewritten."""
        segments: list[list[Turn]] = [[]]
        for number, turn in enumerate(self.turns):
            if number and (turn.opening or self.turns[number - 1].kept_turns):
                segments.append([])
            segments[-1].append(turn)
        return segments

    @property
    def token_ids(self) -> list[int]:
        """This agent's context, up to the end of its last turn."""
        ids: list[int] = []
        for turn in self.segments[-1]:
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


@dataclass(frozen=True)
class Check:
    """A value of an answer beside the gold's. An answer that is no table has an empty row.

    Attributes:
        row: The row's key, or the name of a part.
        column: The column's name.
        given: What the answer has, or None if it left this out.
        gold: What it should have, or None in a row that should not be there.
        is_right: Whether the two agree, by the rules of the built-in score.
    """

    row: str
    column: str
    given: str | None
    gold: str | None
    is_right: bool


@dataclass
class Episode:
    """One attempt at one task: the conversations of all its agents, and its score.

    `kind`, `best_critical_steps`, `width`, `splittable` and `splits_late` are copied from the task.
    The default reward reads none of them.

    Attributes:
        task_id: The task's id.
        kind: The group that reports count the task in.
        orchestrator: The top agent's conversation, which holds those of the sub-agents.
        score: Usually from 0 to 1. Without one, the episode is left out of training and of means.
        reward: The score and the other reward terms, weighted, once training has computed it.
        step_budget: The most critical steps that it was allowed.
        best_critical_steps: The fewest critical steps that solve the task.
        width: The number of the task's independent branches.
        splittable: Whether delegating can save a step.
        parts: The parts of the score, by name.
        unscored_because: Why it has no score.
        verdict: The judge's reply, unless it came from the cache.
        splits_late: Whether a look-up must first find the branches.
        supported: The share of the answer's values that stand in what their agents read, if the
            answer has any.
        checks: The answer against the gold, value by value. Only an episode in a trace has them.

    Example:
        >>> from parl.episode import Episode, Transcript, Turn
        >>> top = Transcript("orchestrator", "", "What is 2 + 2?", [Turn("4")], answer="4")
        >>> line = Episode("sum-1", "sums", top, score=1.0).to_json()
        >>> Episode.from_json(line).orchestrator.answer
        '4'
    """

    task_id: str
    kind: str
    orchestrator: Transcript
    score: float | None = None
    reward: float | None = None
    step_budget: int | None = None
    best_critical_steps: int | None = None
    width: int | None = None
    splittable: bool | None = None
    parts: dict[str, float] = field(default_factory=dict)
    unscored_because: str | None = None
    verdict: Turn | None = None
    splits_late: bool = False
    supported: float | None = None
    checks: list[Check] = field(default_factory=list)

    @property
    def turns(self) -> list[Turn]:
        """Every request to a model: those of all its agents, and the judge's."""
        turns = [turn for agent in self.orchestrator.walk() for turn in agent.turns]
        return [*turns, self.verdict] if self.verdict else turns

    @property
    def cost(self) -> float:
        """What was paid for all its model requests and tool calls."""
        return sum(turn.cost for turn in self.turns) + sum(call.cost for call in self.calls)

    @property
    def calls(self) -> list[Call]:
        """The calls of all its agents, with each fan-out spelled out."""
        return [call for agent in self.orchestrator.walk() for call in agent.parts]

    def to_json(self) -> str:
        """Write the episode as one line of JSON, as in a trace."""
        return _adapter().dump_json(self).decode()

    @staticmethod
    def from_json(text: str | bytes) -> Episode:
        """Read an episode from one line of a trace."""
        return _adapter().validate_json(text)


@cache
def _adapter() -> TypeAdapter[Episode]:
    return TypeAdapter(Episode)
