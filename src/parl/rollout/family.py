"""A run's task family, with its paid tools behind the accounts, and its judge."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from parl.config.context import RunContext
from parl.errors import ParlError
from parl.program.command import Command
from parl.rollout.engine_pool import EnginePool
from parl.rollout.judge import Judge
from parl.spending.tools import with_paid_tools
from parl.swarm.settings import FILL_TABLE
from parl.tasks.assembly import load_family, load_score
from parl.tasks.family import TaskFamily
from parl.tasks.grading import Score
from parl.tasks.naming import COMMAND, resolve_taking
from parl.tasks.settings import TaskSettings


def family_of(run: RunContext, with_tasks: bool = True) -> TaskFamily:
    """Without its tasks, a run's task files and score are not needed."""
    settings, is_judged = run.settings, bool(run.settings.judge.endpoint)
    if run.lacks_a_corpus and not (with_tasks and settings.task_family and not settings.tasks.test):
        raise ParlError("this swarm reads documents: name them with --corpus PATH")
    tasks = (
        settings.tasks if with_tasks else TaskSettings(system_prompt=settings.tasks.system_prompt)
    )
    options = is_judged, settings.single.wave, settings.signal.labels == "gold"
    family = load_family(settings.task_family, tasks, settings.tools, run.given, *options)
    if settings.is_plain_chat:  # the default prompt speaks of tools
        family = replace(family, system_prompt=settings.tasks.system_prompt)
    if family.collection and FILL_TABLE in settings.delegation_tools:
        family.collection.open()
    family = run.as_trained(family) if run.as_trained else family
    tools, delegated = with_paid_tools(
        [family.tools, family.subagent_tools], settings.tool, run.accounts
    )
    family = replace(family, tools=tools, subagent_tools=delegated)
    if settings.program:
        family = replace(family, load_program=cache(partial(_program, run)))
        if with_tasks and family.load_program:
            family.load_program()  # so that a wrong name shows before any model loads
    judge = own_score(run) if is_judged and with_tasks else None
    return replace(family, score=judge or family.score)


def _program(run: RunContext) -> Callable[..., Any]:
    if (name := run.settings.program).startswith(COMMAND):
        return Command(name.removeprefix(COMMAND), run.settings.train.roles[0])
    return resolve_taking("program", name, run.given, "task", "rollout")


def outline_of(run: RunContext) -> TaskFamily:
    """For its prompt and its tools' descriptions, which do not depend on the documents."""
    if not run.lacks_a_corpus:
        return family_of(run, with_tasks=False)
    settings = run.settings
    prompt = TaskSettings(system_prompt=settings.tasks.system_prompt)
    return load_family(settings.task_family, prompt, settings.tools, run.given)


def own_score(run: RunContext) -> Score | None:
    """The judge or the user's function, if there is either."""
    settings = run.settings
    if settings.judge.endpoint:
        engine = EnginePool(settings, None, run.accounts).frozen(settings.judge)()
        return Judge(settings.judge, engine, run.accounts.cache)
    return load_score(settings.tasks.score, run.given) if settings.tasks.score else None
