"""A user's tasks as training, validation and test sets that share no question."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from random import Random

from parl.errors import ParlError
from parl.swarm.seeds import derive_seed
from parl.tasks.family import HeldOutSplit, Task, TaskFamily
from parl.tasks.scoring.cells import normalise

_HELD_OUT = ("validation", "test")
_LEAST_TO_TRAIN = 2  # questions of a kind
_DRAWS_TO_SEE_KINDS, _DRAWS_FOR_A_KIND = 2000, 10_000


def complete_splits(
    splits: Mapping[str, list[Task]], by_kind: bool = True
) -> dict[str, list[Task]]:
    """A missing held-out set is taken out of the training set, by the questions' hashes."""
    if "train" not in splits:
        return dict(splits)
    held_out = {_key(task) for name in _HELD_OUT for task in splits.get(name, ())}
    train = [task for task in splits["train"] if _key(task) not in held_out]
    if overlap := len(splits["train"]) - len(train):
        message = "%d training questions are also held out, so they are not trained on"
        logging.getLogger("parl").warning(message, overlap)
    keys = sorted(set(map(_key, train)))
    carved = {name: chosen for name, chosen in _held_out(keys).items() if name not in splits}
    if by_kind:
        _add_each_kind(carved, train)
    complete = {name: [t for t in train if _key(t) in chosen] for name, chosen in carved.items()}
    train = [task for task in train if not any(_key(task) in chosen for chosen in carved.values())]
    if not train:
        raise ParlError(
            "no task is left to train on beside those held out for validation and test; "
            "give at least three different questions"
        )
    return {**splits, **complete, "train": train}


def _held_out(keys: list[int]) -> dict[str, set[int]]:
    """A question keeps its set when others are added, unless there are too few to fill both."""
    chosen = {name: {key for key in keys if key % 10 == n} for n, name in enumerate(_HELD_OUT)}
    spare = [key for key in keys if key % 10 >= len(_HELD_OUT)]
    if len(spare) <= sum(not own for own in chosen.values()):
        return {"validation": set(keys[:1]), "test": set(keys[1:2])}
    return {name: own or {spare.pop()} for name, own in chosen.items()}


def _add_each_kind(carved: dict[str, set[int]], tasks: Sequence[Task]) -> None:
    """A set that lacks a kind gets one question of it, if enough are left to train on."""
    kinds: dict[str, set[int]] = {}
    for task in tasks:
        kinds.setdefault(task.kind, set()).add(_key(task))
    for keys, chosen in product(kinds.values(), carved.values()):
        spare = keys.difference(*carved.values())
        if not keys & chosen and len(spare) > _LEAST_TO_TRAIN:
            chosen.add(max(spare))


def draw_by_kind(tasks: Sequence[Task], rng: Random, per_kind: int) -> list[Task]:
    kinds: dict[str, list[Task]] = {}
    for task in tasks:
        kinds.setdefault(task.kind, []).append(task)
    return [
        task
        for group in kinds.values()
        for task in (group if len(group) <= per_kind else rng.sample(group, per_kind))
    ]


def of_kinds(family: TaskFamily, kinds: Sequence[str], key: str) -> TaskFamily:
    """The family with only these kinds of task, or with all if none is named."""

    @cache
    def drawn_kinds() -> list[str]:
        rng = Random(0)
        seen = dict.fromkeys(
            family.training_task(rng, 1.0).kind for _ in range(_DRAWS_TO_SEE_KINDS)
        )
        if not (present := [kind for kind in kinds if kind in seen]):
            raise ParlError(
                f"{key} names no kind of the training tasks, which are: {', '.join(seen)}; "
                f"for all of them, --set '{key}=[]'"
            )
        if lacking := [kind for kind in kinds if kind not in seen]:
            logging.getLogger("parl").warning(
                "%s: there are no %s tasks", key, " or ".join(lacking)
            )
        return present

    def training_task(rng: Random, progress: float) -> Task:
        wanted = rng.choice(drawn_kinds())  # so that each is drawn as often as the others
        for _ in range(_DRAWS_FOR_A_KIND):
            if (task := family.training_task(rng, progress)).kind == wanted:
                return task
        return family.training_task(rng, progress)  # a curriculum has not reached that kind yet

    def held_out_tasks(split: HeldOutSplit, rng: Random, per_kind: int) -> list[Task]:
        tasks = family.held_out_tasks(split, rng, per_kind)
        if chosen := [task for task in tasks if task.kind in kinds]:
            return chosen
        present = ", ".join(dict.fromkeys(task.kind for task in tasks))
        raise ParlError(f"{key} names no kind of the {split} tasks, which are: {present}")

    if not kinds:
        return family
    listed = [task for tasks in family.task_sets for task in tasks]
    sets = [own for kind in kinds if (own := [task for task in listed if task.kind == kind])]
    return replace(
        family, training_task=training_task, held_out_tasks=held_out_tasks, task_sets=sets
    )


def in_epochs(sets: Sequence[Sequence[Task]], seed: int, numbers: Iterable[int]) -> list[Task]:
    """Those draws of an endless stream, in which no task comes again before all of its set."""

    @cache
    def order(which: int, epoch: int) -> list[Task]:
        return Random(derive_seed(seed, "epoch", which, epoch)).sample(
            sets[which], len(sets[which])
        )

    def drawn(turn: int, which: int) -> Task:
        epoch, place = divmod(turn, len(sets[which]))
        return order(which, epoch)[place]

    return [drawn(*divmod(number, len(sets))) for number in numbers]


def _key(task: Task) -> int:
    return derive_seed(normalise(task.question))
