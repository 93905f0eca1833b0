"""geo for studies of rewards: a start that seldom delegates, and does it badly.

Working alone earns part of a wide table's score. Delegating earns about as much until the policy
stops asking for guesses, so it can settle for working alone (serial collapse). It also starts
sub-agents that check nothing, which only a bonus for their number pays (spurious parallelism).
"""

from dataclasses import replace
from functools import partial
from random import Random

from parl.swarm.scripted import Turns
from parl.tasks.family import Demonstration, HeldOutSplit, Task, TaskFamily
from parl.toys.geo import scripts
from parl.toys.geo.family import DELEGATING_SHARE, KINDS, Kind, geo
from parl.toys.geo.query import Form, Query

_KINDS = {
    "wide": Kind(0.75, KINDS["wide"].widths),
    "medium": Kind(0.1, KINDS["medium"].widths),
    "narrow": Kind(0.15),
}
GUESS, CHECK = "*guess* ", "[check] "  # before an assignment
_UNKNOWN = "unknown"
_GUESSING_SHARE = 0.4  # of assignments
_CHECKING_SHARE = 0.4  # of the episodes that delegate
_STEP_BUDGETS = range(3, 11)
# Most demonstrations delegate at first, or there would be too few to learn how.
_EARLY, _EARLY_SHARE = 0.7, 0.7


def geo_fallible() -> TaskFamily:
    family = geo(_KINDS)

    def demonstration(rng: Random, progress: float) -> Demonstration:
        task = family.training_task(rng, progress)
        if rng.random() >= (_EARLY_SHARE if progress < _EARLY else DELEGATING_SHARE):
            return Demonstration(task, scripts.serial, subagent, steps=rng.choice(_STEP_BUDGETS))
        careless = partial(careless_assignments, rng.getrandbits(32))
        script = partial(scripts.delegating, reword=careless)
        return Demonstration(task, script, subagent)

    def held_out_tasks(split: HeldOutSplit, rng: Random, count: int) -> list[Task]:
        """In training's proportions, so that their mean reward is the one that RL raises."""
        tasks, most = family.held_out_tasks(split, rng, count), _KINDS["wide"].share
        return [
            task
            for n, task in enumerate(tasks)
            if n % count < count * _KINDS[task.kind].share / most
        ]

    return replace(family, demonstration=demonstration, held_out_tasks=held_out_tasks)


def careless_assignments(seed: int, prompts: list[str]) -> list[str]:
    rng = Random(seed)
    own = [GUESS * (rng.random() < _GUESSING_SHARE) + prompt for prompt in prompts]
    return own + [CHECK + prompt for prompt in prompts] * (rng.random() < _CHECKING_SHARE)


def subagent(prompt: str) -> Turns:
    """It looks nothing up for a guess or a check."""
    if prompt.startswith(CHECK):
        yield "Looks right"
    elif prompt.startswith(GUESS):
        query = Query.parse(prompt.removeprefix(GUESS))
        row = " | ".join([*query.places, *[_UNKNOWN] * len(query.path)])
        yield row if query.form is Form.ROW else _UNKNOWN
    else:
        yield from scripts.serial(prompt)
