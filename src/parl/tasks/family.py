"""What training needs to know about a kind of work."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

from parl.errors import ParlError
from parl.swarm.scripted import Script
from parl.swarm.tools import Tool

HeldOutSplit = Literal["validation", "test"]


@dataclass(frozen=True)
class Task:
    """The policy sees the question alone. Kind and best steps are for reports, not rewards."""

    id: str
    question: str
    answer: Any
    kind: str = "all"
    best_critical_steps: int | None = None


@dataclass(frozen=True)
class Demonstration:
    """A task and the scripts that solve it. Without `subagent`, delegating is not offered."""

    task: Task
    orchestrator: Script
    subagent: Script | None


@dataclass(frozen=True)
class TaskFamily:
    system_prompt: str
    tools: Sequence[Tool]
    training_task: Callable[[Random], Task]
    # So many tasks of each kind, none of which training can draw.
    held_out_tasks: Callable[[HeldOutSplit, Random, int], list[Task]]
    # From 0 to 1, or None where the answer cannot be judged.
    score: Callable[[Task, str], float | None]
    calls_per_turn: int | None = None
    # Also given the share of the warm start that is done, for a curriculum.
    demonstration: Callable[[Random, float], Demonstration] | None = None
    # One agent that makes many calls a turn: the rival that evaluation reports.
    multi_call_script: Script | None = None


def load_family(name: str) -> TaskFamily:
    """Build the family that a setting names as `module:function`."""
    try:
        build = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ParlError(f"task_family: cannot load {name!r}: {error}") from None
    family = build() if callable(build) else None
    if not isinstance(family, TaskFamily):
        raise ParlError(f"task_family: {name!r} is not a function that returns a TaskFamily")
    return family
