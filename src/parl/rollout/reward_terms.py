"""A user's reward terms, loaded by name and checked each time they are called."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, SupportsFloat

from parl.episode import Episode
from parl.errors import ParlError
from parl.method.reward import RewardSettings, Term
from parl.swarm.tools import name_of
from parl.tasks.naming import Given, resolve_taking

_KEY = "reward.own_terms"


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
