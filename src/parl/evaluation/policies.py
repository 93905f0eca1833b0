"""The policies that an evaluation or a trial sets side by side."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from parl.chat.token_chat import EncodedChat
from parl.config.context import RunContext
from parl.errors import ParlError
from parl.evaluation.verdict import MULTI_CALL, NAMES, SINGLE_SEARCH
from parl.files.cells import as_list
from parl.files.text import as_text
from parl.rollout.assembly import serial_of, single_of
from parl.rollout.engine_pool import EngineFactory, EnginePool, codec_of
from parl.rollout.runner import RolloutRunner
from parl.swarm.engine import ChatEngine
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import Script, ScriptedEngine
from parl.tables.plain import job_of
from parl.tables.plan import ITEM, MOST_COLUMNS, Plan
from parl.tasks.family import Task
from parl.tasks.scoring import Table

# Each makes a swarm with empty caches. A model loads only once a policy needs it.
Policies = Mapping[str, Callable[[], AgentLoop]]


def policies_of(
    run: RunContext,
    runner: RolloutRunner,
    engines: EnginePool,
    temperature: float,
    tasks: Sequence[Task],
) -> Policies:
    family, start, load = runner.family, cache(engines.start), cache(engines.trained)
    own, baseline = run.swarm_checkpoint, run.single_checkpoint

    def trained() -> AgentLoop:
        assert own
        return runner.delegating(load(own), temperature, gate=engines.gate(run))

    def untrained() -> AgentLoop:
        return runner.delegating(start(), temperature)

    @cache
    def check_single() -> None:
        if run.folder and run.settings.train.policy == "both":
            done = run.folder.single_baseline.checkpoints.progress().step
            if done < run.folder.checkpoints.progress().step:
                message = "single has had only %d updates, fewer than the swarm: resume the run"
                logging.getLogger("parl").warning(message, done)

    def single() -> AgentLoop:
        check_single()
        swarm = runner.delegating(load(baseline), temperature) if baseline else untrained()
        return single_of(run.settings, swarm)

    def multi_call(script: Script) -> AgentLoop:
        alone, engine = serial_of(untrained()), scripted(script, start())
        return replace(alone, orchestrator=Role(engine, alone.orchestrator.tools))

    def after_one_search() -> AgentLoop:
        alone = serial_of(untrained())
        one_turn = alone.budget.model_copy(update={"critical_steps": 1})
        return replace(alone, orchestrator=replace(alone.orchestrator, tools=()), budget=one_turn)

    policies: dict[str, Callable[[], AgentLoop]] = {"trained": trained} if own else {}
    policies |= {} if own and not run.settings.train.updates else {"start": untrained}
    if run.settings.program:  # the baselines need our own loop
        return policies
    if not run.settings.only_plans:  # which leaves one agent no tool to work with
        policies |= {"single": single, "serial": lambda: serial_of(untrained())}
    plans = {task.question: plan for task in tasks if (plan := plain_plan(task))}
    if plans and run.settings.tools.corpus:
        policies["plain"] = lambda: runner.plain(plans)
    if script := family.multi_call_script:
        policies[MULTI_CALL] = lambda: multi_call(script)
    if family.after_one_search:
        policies[SINGLE_SEARCH] = after_one_search
    return policies


def plain_plan(task: Task) -> Plan | None:
    """A task's rows and headings, as a sheet to fill in would give them. None if the rows are
    themselves part of the answer."""
    if isinstance(gold := task.answer, Table):
        key, *others = gold.key
        rows, answer = [row[key] for row in gold.rows], "table"
        headings = [] if others else [column for column in gold.columns if column != key]
    else:
        key, rows, answer = "name", [str(task.fields.get("item") or "")], "value"
        queries = as_list(task.fields.get("queries"))[:1]
        headings = [as_text(query).replace(ITEM, "").strip() for query in queries]
    if not (headings and all(headings) and all(row and row in task.question for row in rows)):
        return None
    columns = list(map(job_of, headings[:MOST_COLUMNS]))
    return Plan.model_validate({"key": key, "rows": rows, "columns": columns, "answer": answer})


def scripted(script: Script, model: EngineFactory) -> ChatEngine:
    """Its turns take the tokens and the modelled seconds that they would take a local `model`."""
    engine = ScriptedEngine(script)
    return EncodedChat(engine, codec) if (codec := codec_of(model)) else engine


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in NAMES:
            raise ParlError(f"there is no policy {name!r}; choose from {', '.join(NAMES)}")


def chosen(policies: Policies, names: Sequence[str]) -> Policies:
    """Those that are named, or all."""
    check_names(names)
    if lacking := [name for name in names if name not in policies]:
        problem = f"there is no policy {lacking[0]} here, only {', '.join(policies)}"
        if len(lacking) == len(names):
            raise ParlError(problem)
        logging.getLogger("parl").warning(problem)
    return {name: policy for name, policy in policies.items() if name in (names or policies)}
