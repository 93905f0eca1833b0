"""A run's task family, with its paid tools behind the accounts, and its judge."""

from dataclasses import replace

from parl.errors import ParlError
from parl.spending.tools import with_terms
from parl.tasks.assembly import load_family, load_score
from parl.tasks.documents import Document
from parl.tasks.family import TaskFamily
from parl.tasks.grading import Score
from parl.tasks.settings import TaskSettings
from parl.train.judge import Judge
from parl.train.players import Players
from parl.train.recipe import Plan
from parl.train.subject import Subject


def family_of(run: Plan | Subject, with_tasks: bool = True) -> TaskFamily:
    """Without its tasks, a run's task files and score are not needed."""
    settings, is_judged = run.settings, bool(run.settings.judge.endpoint)
    if isinstance(run, Subject) and run.lacks_a_corpus:
        raise ParlError("this swarm reads documents: name them with --corpus PATH")
    tasks = (
        settings.tasks if with_tasks else TaskSettings(system_prompt=settings.tasks.system_prompt)
    )
    family = load_family(
        settings.task_family, tasks, settings.tools, run.given, is_judged, settings.single.wave
    )
    tools, delegated = with_terms(
        [family.tools, family.subagent_tools], settings.tool, run.accounts
    )
    family = replace(family, tools=tools, subagent_tools=delegated)
    judge = own_score(run) if is_judged and with_tasks else None
    return replace(family, score=judge or family.score)


def outline_of(subject: Subject) -> TaskFamily:
    """For its prompt and its tools' descriptions, which do not depend on the documents."""
    if not subject.lacks_a_corpus:
        return family_of(subject, with_tasks=False)
    from parl.tasks.corpus import Corpus

    settings = subject.settings
    tools = Corpus([Document("", "", "placeholder")], 1, 100, 100, settings.tools.search).tools
    prompt = TaskSettings(system_prompt=settings.tasks.system_prompt)
    family = load_family(settings.task_family, prompt, settings.tools, subject.given)
    own, theirs = [*family.tools, *tools], [*family.subagent_tools, *tools]
    return replace(family, tools=own, subagent_tools=theirs)


def own_score(run: Plan | Subject) -> Score | None:
    """The judge or the user's function, if there is either."""
    settings = run.settings
    if settings.judge.endpoint:
        engine = Players(settings, None, run.accounts).frozen(settings.judge)()
        return Judge(settings.judge, engine, run.accounts.cache)
    return load_score(settings.tasks.score, run.given) if settings.tasks.score else None
