"""Countdown's tasks, split by puzzle, and the solver's traces as demonstrations."""

from dataclasses import replace
from functools import partial
from itertools import islice
from random import Random

from parl.swarm.seeds import derive_seed
from parl.swarm.thinking import split_thinking
from parl.tasks.family import Demonstration, Task, TaskFamily
from parl_studies.countdown import solver
from parl_studies.countdown.puzzle import is_solvable, moves, solves

_NUMBERS = range(1, 14)
_TARGETS = range(10, 41)
# The lines of search that fit the recipes' context window beside a question and an answer.
_MOST_LINES = 24
# Demonstrations show how to go on when the first children fail, and RL finds that it pays.
_PERSISTING_SHARE = 1 / 3
_HARD_DEMONSTRATIONS, _HARD_IN_RL = 0.15, 0.6
# At first the parent has most of the tokens. Otherwise it may learn to work a child's solution out
# again, often wrongly, and never to copy it.
_EARLY, _EARLY_CHILDREN = 0.4, 1


def countdown() -> TaskFamily:
    """Demonstrations give the first moves to children."""
    return TaskFamily(
        system_prompt="Use each number once. Answer with the steps.",
        tools=[],
        subagent_tools=[],
        training_task=lambda rng, progress: _training_task(rng, _HARD_IN_RL),
        held_out_tasks=lambda split, rng, count: [_draw(rng, split) for _ in range(count)],
        score=lambda task, answer: float(solves(answer, *task.answer)),
        demonstration=_parallel_demonstration,
    )


def countdown_serial() -> TaskFamily:
    """Demonstrations search alone, on the puzzles whose search fits the window."""
    return replace(
        countdown(),
        training_task=lambda rng, progress: _draw(rng, "train"),
        demonstration=_serial_demonstration,
    )


def _parallel_demonstration(rng: Random, progress: float) -> Demonstration:
    task = _training_task(rng, _HARD_DEMONSTRATIONS)
    parent = partial(solver.parallel, persists=rng.random() < _PERSISTING_SHARE)
    taught = _EARLY_CHILDREN if progress < _EARLY else None
    return Demonstration(task, parent, solver.serial, subagents_taught=taught)


def _training_task(rng: Random, hard_share: float) -> Task:
    """A hard puzzle is one that the first children cannot solve. A tenth are, by chance."""
    task, wants_hard = _draw(rng, "train"), rng.random() < hard_share
    while wants_hard and _yields_to_first_moves(*task.answer):
        task = _draw(rng, "train")
    return task


def _yields_to_first_moves(numbers: tuple[int, ...], target: int) -> bool:
    return any(is_solvable(move.left, target) for move in islice(moves(numbers), solver.CHILDREN))


def _serial_demonstration(rng: Random, progress: float) -> Demonstration:
    while True:
        task = _draw(rng, "train")
        search, _ = split_thinking(next(solver.serial(task.question)))
        if len(search.splitlines()) <= _MOST_LINES:
            return Demonstration(task, solver.serial, subagent=None)


def _draw(rng: Random, split: str) -> Task:
    while True:
        numbers = tuple(sorted(rng.choices(_NUMBERS, k=4), reverse=True))
        target = rng.choice(_TARGETS)
        key = derive_seed("countdown", *numbers, target)
        own_split = {0: "test", 1: "validation"}.get(key % 10, "train")
        if own_split == split and is_solvable(numbers, target):
            question = solver.question(numbers, target)
            return Task(f"countdown-{key:016x}", question, (numbers, target), "countdown")
