"""A task family from settings: a built-in one, a user's files and functions, or a mix."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any, NoReturn

from parl.errors import ParlError, require
from parl.swarm.delegation import ONE_BY_ONE
from parl.swarm.scripted import Turns
from parl.swarm.secrets import without_secrets
from parl.swarm.tools import Tool
from parl.tasks.family import SPLITS, Demonstration, HeldOutSplit, Task, TaskFamily
from parl.tasks.naming import HUB, MCP, OPENENV, Given, resolve, resolve_function, resolve_taking
from parl.tasks.reading import reading_demonstration
from parl.tasks.scoring import default_score
from parl.tasks.settings import FROM_GOLD, TaskSettings, ToolSettings
from parl.tasks.splits import complete_splits, draw_by_kind
from parl.tasks.task_files import read_tasks
from parl.tasks.trl_rewards import BatchScore, asked_as_in_trl

SYSTEM_PROMPT = (
    "Answer the question, with the help of your tools. Give the answer alone, in as few words as "
    "it takes. Write a table in Markdown."
)
PROSE_PROMPT = "Answer the question, with the help of your tools. Be complete and brief."
# So many demonstrations answer from one search, so that the baseline has been taught as well.
_ONE_SEARCH_SHARE = 0.2
_SINGLE_SHARE = 0.5  # where the single agent has a script of its own


def load_family(
    name: str,
    tasks: TaskSettings,
    tools: ToolSettings,
    given: Given,
    is_judged: bool = False,
    wave: int = 1,
    trains_on_gold: bool = True,
) -> TaskFamily:
    """The family called `name`, if any, with all that the settings add or replace."""
    empty = replace(_EMPTY, system_prompt=PROSE_PROMPT) if is_judged else _EMPTY
    family = resolve_function("task_family", name, given)() if name else empty
    if not isinstance(family, TaskFamily):
        raise ParlError(f"task_family: {name!r} is not a function that returns a TaskFamily")
    has_own_score = tasks.score or is_judged or tools.environment.startswith(OPENENV)
    with_gold = () if has_own_score else SPLITS[not trains_on_gold :]
    family = _with_tasks(replace(family, context=tools.context), tasks, given, with_gold)
    family = _with_tools(_with_environment(family, tools, given, tasks), tools, given)
    _check_environment(family)
    if tasks.demonstration == FROM_GOLD:
        family = _with_reading(family, tasks, tools, wave)
    elif tasks.demonstration:
        family = _with_demonstrations(family, tasks, given)
    return _with_single(family, tasks, given) if tasks.single_demonstration else family


def load_tasks(key: str, source: str, scored: bool, given: Given) -> list[Task]:
    """From a file, a Hugging Face data set, or a function that returns rows."""
    if source.startswith(HUB):
        return read_tasks(_from_the_hub(key, source), source, scored)
    if ":" not in source or Path(source).exists():
        return read_tasks(Path(source), scored=scored)
    rows = resolve(key, source, given)
    try:
        rows = rows() if callable(rows) else rows
        rows = list(rows) if isinstance(rows, Iterator) else rows
    except Exception as error:
        raise ParlError(f"{key}: {source!r} failed: {type(error).__name__}: {error}") from error
    return read_tasks(rows, key, scored)


def _from_the_hub(key: str, source: str) -> Any:
    """`hf:NAME:CONFIG:SPLIT`, where the split is by default the one that `key` names."""
    name, config, split = [*source.removeprefix(HUB).split(":", 2), "", ""][:3]
    datasets = require("datasets", "datasets")
    try:
        return datasets.load_dataset(name, config or None, split=split or key.rpartition(".")[2])
    except Exception as error:
        raise ParlError(f"{key}: cannot load {source!r}: {without_secrets(str(error))}") from error


def _no_tasks(key: str) -> NoReturn:
    raise ParlError(f"there are no tasks: name a file with --set {key}=FILE")


_EMPTY = TaskFamily(
    SYSTEM_PROMPT,
    tools=(),
    subagent_tools=(),
    training_task=lambda rng, progress: _no_tasks("tasks.train"),
    held_out_tasks=lambda split, rng, per_kind: _no_tasks(f"tasks.{split}"),
    score=default_score,
)


def _with_tasks(
    family: TaskFamily, settings: TaskSettings, given: Given, with_gold: Container[str]
) -> TaskFamily:
    sources = {name: getattr(settings, name) for name in SPLITS}
    score = load_score(settings.score, given) if settings.score else family.score
    loaded = {
        name: load_tasks(f"tasks.{name}", source, name in with_gold, given)
        for name, source in sources.items()
        if source
    }
    if isinstance(score, BatchScore):
        loaded = {name: list(map(asked_as_in_trl, tasks)) for name, tasks in loaded.items()}
    splits = complete_splits(loaded, by_kind=settings.split == "kind")
    for task in chain(*splits.values()) if family.context else ():
        family.context_of(task)  # so that a missing column shows before anything is paid for

    def training_task(rng: Random, progress: float) -> Task:
        if "train" in splits:
            return rng.choice(splits["train"])
        return family.training_task(rng, progress)

    def held_out_tasks(split: HeldOutSplit, rng: Random, per_kind: int) -> list[Task]:
        if split in splits:
            return draw_by_kind(splits[split], rng, per_kind)
        return family.held_out_tasks(split, rng, per_kind)

    return replace(
        family,
        system_prompt=settings.system_prompt or family.system_prompt,
        training_task=training_task,
        task_sets=[splits["train"]] if "train" in splits else family.task_sets,
        held_out_tasks=held_out_tasks,
        score=score,
        # A built-in script knows only its own family's wording.
        multi_call_script=None if "test" in splits else family.multi_call_script,
    )


def load_score(name: str, given: Given) -> Callable[..., Any]:
    if BatchScore.fits(function := resolve_function("tasks.score", name, given)):
        return BatchScore(function)
    return resolve_taking(
        "tasks.score", name, given, "task", "response", optional=["episode", "environment"]
    )


def _with_environment(
    family: TaskFamily, settings: ToolSettings, given: Given, tasks: TaskSettings
) -> TaskFamily:
    if settings.subagent_environment != "auto":
        family = replace(family, subagent_environment=settings.subagent_environment)
    if settings.environment.startswith(OPENENV):
        require("websockets", "openenv")
        from parl.tasks.openenv import OpenEnvServer, total_reward

        server = OpenEnvServer(settings.environment.removeprefix(OPENENV))
        tools = server.tools()
        family = replace(family, score=family.score if tasks.score else total_reward)
        own, theirs = [*family.tools, *tools], [*family.subagent_tools, *tools]
        return replace(family, environment=server.session, tools=own, subagent_tools=theirs)
    if name := settings.environment:
        return replace(family, environment=resolve_taking("tools.environment", name, given, "task"))
    return family


def _check_environment(family: TaskFamily) -> None:
    for tool in () if family.environment else (*family.tools, *family.subagent_tools):
        if tool.of_environment:
            raise ParlError(f"{tool.name} needs an environment: name it in tools.environment")


def _with_tools(family: TaskFamily, settings: ToolSettings, given: Given) -> TaskFamily:
    roles = {
        role: [tool for name in getattr(settings, role) for tool in _tools(role, name, given)]
        for role in ("shared", "orchestrator", "subagent")
    }
    if settings.corpus:
        from parl.tables.collection import Collection

        family = replace(
            family, collection=Collection(Path(settings.corpus), settings.follow_links)
        )
    if settings.corpus and settings.corpus_for != "tables":
        from parl.corpus.tools import Corpus

        sizes = settings.search_results, settings.snippet_chars, settings.page_chars
        corpus = Corpus(Path(settings.corpus), *sizes, settings.search, settings.follow_links)
        roles["shared" if settings.corpus_for == "both" else settings.corpus_for] += corpus.tools

        def after_one_search(task: Task) -> Task:
            return replace(task, question=f"{corpus.hits(task.question)}\n\n{task.question}")

        family = replace(family, after_one_search=after_one_search, search=corpus.hits)
    roles |= {"own": list(family.tools), "delegated": list(family.subagent_tools)}
    roles = {role: [t.hiding(settings.context) for t in tools] for role, tools in roles.items()}
    hidden = {name for tool in chain(*roles.values()) for name in tool.hidden}
    for name in set(settings.context) - hidden:
        raise ParlError(f"tools.context names {name!r}, and no tool has that parameter")
    return replace(
        family,
        tools=_distinct([*roles["own"], *roles["shared"], *roles["orchestrator"]]),
        subagent_tools=_distinct([*roles["delegated"], *roles["shared"], *roles["subagent"]]),
        calls_per_turn=settings.calls_per_turn or family.calls_per_turn,
    )


def _tools(role: str, name: str, given: Given) -> Sequence[Tool]:
    if name.startswith(MCP):
        from parl.tasks.mcp_tools import mcp_tools

        return mcp_tools(name.removeprefix(MCP).strip())
    return [Tool(resolve_function(f"tools.{role}", name, given))]


def _distinct(tools: list[Tool]) -> list[Tool]:
    names = [tool.name for tool in ONE_BY_ONE]
    for tool in tools:
        if tool.name in names:
            raise ParlError(f"an agent would have two tools named {tool.name!r}; rename one")
        if not tool.is_callable_by_name:
            raise ParlError(f"a model cannot call a tool named {tool.name!r}; define it with def")
        names.append(tool.name)
    return tools


def _with_reading(
    family: TaskFamily, tasks: TaskSettings, tools: ToolSettings, wave: int
) -> TaskFamily:
    if not (family.search and tools.corpus_for == "both" and tools.search == "passages"):
        raise ParlError(
            "demonstrations from the gold answers need documents that every agent searches by "
            "passages: name them with --set tools.corpus=PATH"
        )
    shown = reading_demonstration(family.training_task, family.search, wave, tasks.delegating)
    return replace(family, demonstration=shown)


def _with_demonstrations(family: TaskFamily, settings: TaskSettings, given: Given) -> TaskFamily:
    script = resolve_taking("tasks.demonstration", settings.demonstration, given, "task", "rng")
    subagent = None
    if name := settings.subagent_demonstration:
        subagent = resolve_taking("tasks.subagent_demonstration", name, given, "prompt")

    def demonstration(rng: Random, progress: float) -> Demonstration:
        task, seed = family.training_task(rng, progress), rng.random()
        is_short = isinstance(task.answer, str)
        if family.after_one_search and is_short and rng.random() < _ONE_SEARCH_SHARE:
            answering = partial(_just_answer, task)
            return Demonstration(family.after_one_search(task), answering, None, with_tools=False)
        # A script is replayed for every turn, and must draw the same numbers each time.
        return Demonstration(task, lambda prompt: script(task, Random(seed)), subagent)

    return replace(family, demonstration=demonstration)


def _with_single(family: TaskFamily, settings: TaskSettings, given: Given) -> TaskFamily:
    name = settings.single_demonstration
    script = resolve_taking("tasks.single_demonstration", name, given, "task", "rng")

    def demonstration(rng: Random, progress: float) -> Demonstration:
        if family.demonstration and rng.random() >= _SINGLE_SHARE:
            return family.demonstration(rng, progress)
        task, seed = family.training_task(rng, progress), rng.random()
        return Demonstration(task, lambda prompt: script(task, Random(seed)), None, is_single=True)

    return replace(family, demonstration=demonstration)


def _just_answer(task: Task, prompt: str) -> Turns:
    yield task.answer
