"""From the `[worker.NAME]` settings to the tools with which an orchestrator makes tables."""

from collections.abc import Callable, Mapping
from functools import cache, partial

from parl.config.agents import WorkerSettings
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.tools import Tool
from parl.tables.collection import Collection
from parl.tables.filling import Reader
from parl.tables.generative import SYSTEM_PROMPT, GenerativeWorker
from parl.tables.lookup import LookupWorker
from parl.tables.plain import plain_script
from parl.tables.plan import Plan
from parl.tables.spans import SpanModel, SpanWorker
from parl.tables.tool import Decline, FillTable
from parl.tables.workers import Worker, WorkerSetup
from parl.tasks.family import TaskFamily
from parl.tasks.naming import resolve_taking


def table_tools(
    settings: Settings, family: TaskFamily, engines: Mapping[str, ChatEngine]
) -> list[Tool]:
    """`engines` has those of the generative workers. Ours give way to a user's of the same name."""
    if not (family.collection and settings.budget.subagents):
        return []
    taken = {tool.name for tool in family.tools}
    tools = _fill_table(settings, family.collection, engines), Decline()
    return [tool for tool in tools if tool.name in set(settings.delegation_tools) - taken]


def plain_loop(
    settings: Settings,
    family: TaskFamily,
    engines: Mapping[str, ChatEngine | None],
    plans: Mapping[str, Plan],
) -> AgentLoop:
    if not family.collection:
        raise ParlError("the plain loop reads documents: name them with --corpus PATH")
    tool = _fill_table(settings, family.collection, engines)
    script = Role(ScriptedEngine(plain_script(plans)), [tool])
    return AgentLoop(script, None, settings.budget.lifted(), latency=settings.latency)


def _fill_table(
    settings: Settings, collection: Collection, engines: Mapping[str, ChatEngine | None]
) -> FillTable:
    readers = []
    for name, own in settings.table_workers.items():
        sampling = Sampling(settings.budget.turn_tokens, own.temperature, settings.seed)
        engine = engines[name] if own.kind == "generative" else None
        setup = WorkerSetup(own.model, own.system_prompt, collection.has_label, engine, sampling)
        worker = _maker(name, own)(setup)
        if not isinstance(worker, Worker):
            raise ParlError(f"worker.{name}.function must return a parl.tables.workers.Worker")
        readers.append(Reader(name, worker, settings.latency.faster(own.speed), own.description))
    return FillTable(
        collection, readers, settings.budget.cells, settings.delegation.adapted_columns
    )


def _maker(name: str, own: WorkerSettings) -> Callable[[WorkerSetup], object]:
    if own.kind in _BUILT_IN:
        return _BUILT_IN[own.kind]
    if not own.function:  # as in an export, which names no code
        raise ParlError(f"name the worker's code with --set worker.{name}.function=FILE.py:NAME")
    return resolve_taking(f"worker.{name}.function", own.function, {}, "setup")


def _lookup(setup: WorkerSetup) -> Worker:
    return LookupWorker(setup.has_label)


def _span(setup: WorkerSetup) -> Worker:
    return SpanWorker(partial(_span_model, setup.model))


def _generative(setup: WorkerSetup) -> Worker:
    assert setup.engine
    return GenerativeWorker(setup.engine, setup.sampling, setup.system_prompt or SYSTEM_PROMPT)


_BUILT_IN = {"lookup": _lookup, "span": _span, "generative": _generative}


@cache
def _span_model(name: str) -> SpanModel:
    from parl.models.span_model import load_span_model

    return load_span_model(name)
