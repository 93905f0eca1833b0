"""A run's reward, with the user's terms loaded by name and checked each time they are called."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, SupportsFloat

from parl.episode import Episode
from parl.errors import ParlError
from parl.method.reward import Rewarder, RewardSettings, Term
from parl.swarm.tools import name_of
from parl.tasks.family import TaskFamily
from parl.tasks.naming import Given, resolve_taking

_KEY = "reward.own_terms"


def rewarder_of(settings: RewardSettings, family: TaskFamily, given: Given) -> Rewarder:
    out_of_reach = {t.name for t in family.subagent_tools} - {t.name for t in family.tools}
    return Rewarder(settings, load_reward_terms(settings, given), out_of_reach)


def load_reward_terms(settings: RewardSettings, given: Given) -> dict[str, Term]:
    """By the functions' names, under which they are logged."""
    terms: dict[str, Term] = {}
    for source in settings.own_terms:
        function = resolve_taking(_KEY, source, given, "episode")
        name = name_of(function)
        # `cost` was free before it became a term of ours.
        is_ours = name in settings.weights(0) and (name != "cost" or settings.cost_weight)
        if name in terms or is_ours:
            raise ParlError(f"{_KEY}: there is already a term named {name!r}; rename {source!r}")
        terms[name] = partial(_checked, name, function)
    return terms


def _checked(name: str, function: Callable[[Episode], Any], episode: Episode) -> float:
    try:
        value = function(episode)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ParlError(f"the term {name} failed on task {episode.task_id}: {cause}") from error
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):  # such as an array's
        if isinstance(value, SupportsFloat) and math.isfinite(value):
            return float(value)
    raise ParlError(
        f"the term {name} gave {value!r} on task {episode.task_id}; it must be a finite number"
    )
