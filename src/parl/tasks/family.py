"""Tasks, demonstrations, and the task family that supplies them to training."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, Literal

from parl.files.record import Record
from parl.swarm.memory import MemoryGate
from parl.swarm.scripted import Script
from parl.swarm.tools import Tool

if TYPE_CHECKING:
    from parl.tables.collection import Collection

SPLITS = ("train", "validation", "test")
HeldOutSplit = Literal["validation", "test"]


@dataclass(frozen=True)
class Task:
    """One question with its gold answer. The policy sees the question alone.

    Attributes:
        id: Its name in traces and reports.
        question: The orchestrator's prompt.
        answer: The gold answer, in any form that the score function reads.
        kind: The group that reports count it in.
        best_critical_steps: The fewest critical steps that solve it, for reports.
        aliases: Other right answers.
        fields: Its whole record, with every column of the task file.
        width: The number of its independent branches, for reports.
        splittable: Whether delegating can save a step.
        splits_late: Whether a look-up must first find the branches, so the first turn cannot split.

    Example:
        >>> import parl
        >>> def score(task, response):
        ...     return float(response in (task.answer, *task.aliases))
        >>> score(parl.Task("sum-1", "What is 2 + 2?", "4", aliases=("four",)), "four")
        1.0
    """

    id: str
    question: str
    answer: Any
    kind: str = "all"
    best_critical_steps: int | None = None
    aliases: tuple[str, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    width: int | None = None
    splittable: bool | None = None
    splits_late: bool = False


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
    disguise: Callable[[str], str] | None = None  # rewrites every text once the episode has run
    steps: int | None = None  # a budget of critical steps, to show what to do when it ends
    workers: Mapping[str, Script] = field(default_factory=dict)  # by name, in place of `subagent`


@dataclass(frozen=True)
class TaskFamily:
    """A task family: the tasks, tools and score function for one kind of question.

    To train on one, let the setting `task_family` name a function that returns it.

    Attributes:
        system_prompt: The orchestrator's instructions.
        tools: The orchestrator's tools.
        subagent_tools: The sub-agents' tools.
        training_task: `(rng, progress)` draws a task. `progress` is the share of training that
            is done, for a curriculum.
        held_out_tasks: `(split, rng, count)` gives up to `count` tasks of each kind, none of
            which training can draw. `split` is "validation" or "test".
        score: `(task, response)` gives any finite number, a dict of named parts, or None to
            leave the episode out. It also gets `episode` and `environment`, if it has such
            parameters.
        calls_per_turn: The most tool calls in one turn, not counting delegation.
        demonstration: `(rng, progress)` draws a scripted episode for the warm start, of which
            `progress` is the share that is done.
        multi_call_script: A baseline for evaluation: one agent that makes many calls a turn.
        after_one_search: Puts the hits of one search in a task's question, for the baseline that
            needs no agent.
        context: The columns of a task that fill the tools' hidden parameters. A run replaces it
            with the setting `tools.context`.
        search: The corpus's search, from which demonstrations are built.
        task_sets: The training tasks, if they can be listed. RL then takes from each set in turn,
            in shuffled epochs, instead of calling `training_task`.
        environment: `(task)` gives a context manager, plain or async, that is open for one episode
            and its score. Tools get its value through a parameter of type `parl.Environment[…]`.
        subagent_environment: "shared", or "own" to open another for each of the orchestrator's
            sub-agents.
        collection: The documents that `fill_table` reads. A run replaces it with `tools.corpus`.
        load_program: Gives the program that drives the agents. A run replaces it with `program`.

    Example:
        >>> import parl, random
        >>> def doubling(n):
        ...     return parl.Task(f"double-{n}", f"What is twice {n}?", str(2 * n))
        >>> first = {"validation": 1000, "test": 2000}
        >>> family = parl.TaskFamily(
        ...     system_prompt="Answer with a number.",
        ...     tools=[],
        ...     subagent_tools=[],
        ...     training_task=lambda rng, progress: doubling(rng.randrange(1000)),
        ...     held_out_tasks=lambda split, rng, count: [
        ...         doubling(first[split] + n) for n in range(count)
        ...     ],
        ...     score=lambda task, response: float(response == task.answer),
        ... )
        >>> task = family.training_task(random.Random(0), 0.0)
        >>> family.score(task, task.answer)
        1.0
    """

    system_prompt: str
    tools: Sequence[Tool]
    subagent_tools: Sequence[Tool]
    training_task: Callable[[Random, float], Task]
    held_out_tasks: Callable[[HeldOutSplit, Random, int], list[Task]]
    score: Callable[..., Any]
    calls_per_turn: int | None = None
    demonstration: Callable[[Random, float], Demonstration] | None = None
    multi_call_script: Script | None = None
    after_one_search: Callable[[Task], Task] | None = None
    context: Sequence[str] = ()
    search: Callable[[str], str] | None = None
    task_sets: Sequence[Sequence[Task]] = ()
    environment: Callable[[Task], Any] | None = None
    subagent_environment: Literal["shared", "own"] = "shared"
    collection: "Collection | None" = None
    load_program: Callable[[], Callable[..., Any]] | None = None

    def context_of(self, task: Task) -> dict[str, Any]:
        """Read the values of the tools' hidden parameters from a task, which must have them all."""
        record = Record(f"task {task.id}", task.fields)
        for name in self.context:
            if record.get(name) is None:
                raise record.missing(name)
        return {name: record.get(name) for name in self.context}
