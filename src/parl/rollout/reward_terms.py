"""A run's reward, with the user's terms loaded by name."""

from parl.errors import ParlError
from parl.method.reward import Rewarder, RewardSettings, Term, takes_a_group
from parl.swarm.tools import name_of
from parl.tasks.family import TaskFamily
from parl.tasks.naming import Given, resolve_function, resolve_taking

_KEY = "reward.own_terms"


def rewarder_of(settings: RewardSettings, family: TaskFamily, given: Given) -> Rewarder:
    out_of_reach = {t.name for t in family.subagent_tools} - {t.name for t in family.tools}
    return Rewarder(settings, load_reward_terms(settings, given), out_of_reach)


def load_reward_terms(settings: RewardSettings, given: Given) -> dict[str, Term]:
    """By the functions' names, under which they are logged."""
    terms: dict[str, Term] = {}
    for source in settings.own_terms:
        is_of_groups = takes_a_group(resolve_function(_KEY, source, given))
        parameters = ("group", "update", "state") if is_of_groups else ("episode",)
        function = resolve_taking(_KEY, source, given, *parameters)
        name = name_of(function)
        if name in terms or name in settings.weights(0):
            raise ParlError(f"{_KEY}: there is already a term named {name!r}; rename {source!r}")
        terms[name] = function
    return terms
