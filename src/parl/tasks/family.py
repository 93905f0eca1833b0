"""What training needs to know about a kind of work."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from parl.files.record import Record
from parl.swarm.memory import MemoryGate
from parl.swarm.scripted import Script
from parl.swarm.tools import Tool

HeldOutSplit = Literal["validation", "test"]


@dataclass(frozen=True)
class Task:
    """The policy sees the question alone. Kind, best steps and width are for reports."""

    id: str
    question: str
    answer: Any
    kind: str = "all"
    best_critical_steps: int | None = None
    aliases: tuple[str, ...] = ()  # other right answers
    fields: Mapping[str, Any] = field(default_factory=dict)  # the task's whole record
    width: int | None = None  # its independent branches
    splittable: bool | None = None  # whether delegating can save a step


@dataclass(frozen=True)
class Demonstration:
    """A task and the scripts that solve it. Without `subagent`, delegating is not offered."""

    task: Task
    orchestrator: Script
    subagent: Script | None
    with_tools: bool = True
    subagents_taught: int | None = None  # how many of their conversations are learned; None is all
    gate: MemoryGate | None = None  # on the sub-agents' shared memory, if they have one
    is_single: bool = False  # the rival's, who has the sub-agents' tools as well
    turns_taught: Container[int] | None = None  # the top agent's, counted from 0; None is all


@dataclass(frozen=True)
class TaskFamily:
    system_prompt: str
    tools: Sequence[Tool]
    subagent_tools: Sequence[Tool]
    # Also given the share of training that is done, for a curriculum.
    training_task: Callable[[Random, float], Task]
    # Up to so many tasks of each kind, none of which training can draw.
    held_out_tasks: Callable[[HeldOutSplit, Random, int], list[Task]]
    score: Callable[..., Any]  # as `grading.grade_episode` calls it
    calls_per_turn: int | None = None
    # Given the share of the warm start that is done.
    demonstration: Callable[[Random, float], Demonstration] | None = None
    # One agent that makes many calls a turn: the rival that evaluation reports.
    multi_call_script: Script | None = None
    # The task with the hits of one search in its question: the baseline that needs no agent.
    after_one_search: Callable[[Task], Task] | None = None
    context: Sequence[str] = ()  # the columns of a task that fill the tools' hidden parameters
    search: Callable[[str], str] | None = None  # the corpus's, from which demonstrations are built

    def context_of(self, task: Task) -> dict[str, Any]:
        record = Record(f"task {task.id}", task.fields)
        for name in self.context:
            if record.get(name) is None:
                raise record.missing(name)
        return {name: record.get(name) for name in self.context}
