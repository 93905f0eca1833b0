"""The one place where settings become a swarm, or the single agent that it is compared with."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from parl.config.settings import Settings
from parl.errors import ParlError
from parl.program.loop import driven_by
from parl.spending.accounts import PricedChat
from parl.swarm.delegation import ASSIGN_EACH, DELEGATION_TOOLS, SUBAGENT_PROMPT
from parl.swarm.engine import ChatEngine
from parl.swarm.loop import AgentLoop
from parl.swarm.memory import MemoryGate, admit_all
from parl.swarm.notebook import Waves
from parl.swarm.role import Role
from parl.swarm.settings import FILL_TABLE
from parl.swarm.tools import Tool
from parl.tasks.family import TaskFamily


def assemble(
    settings: Settings,
    family: TaskFamily,
    engine: ChatEngine,
    subagent_engine: ChatEngine | None = None,
    *,
    temperature: float = 0.0,
    subagent_temperature: float = 0.0,
    trainable: bool = False,
    gate: MemoryGate | None = None,
    workers: Mapping[str, ChatEngine] | None = None,
) -> AgentLoop:
    """An orchestrator with its sub-agents, which without their own engine share its policy.

    `gate` is a learned one. A shared memory without it admits everything. A worker that has no
    engine in `workers` has the sub-agents'.
    """
    limit = family.calls_per_turn
    top = Role(engine, family.tools, temperature, limit, trainable)
    subagent = replace(top, tools=family.subagent_tools)
    if subagent_engine:
        subagent = Role(subagent_engine, family.subagent_tools, subagent_temperature, limit)
    offered = [
        DELEGATION_TOOLS[name] for name in settings.delegation_tools if name in DELEGATION_TOOLS
    ]
    engines = defaultdict(lambda: subagent.engine, workers or {})
    if FILL_TABLE in settings.delegation_tools:
        from parl.rollout.table_workers import table_tools

        top = replace(top, tools=[*top.tools, *table_tools(settings, family, engines)])
    if ASSIGN_EACH in offered:  # it can then do all that the baseline `single` can
        top = replace(top, waves=_waves(settings), drops_results=True)
    team = AgentLoop(
        top,
        subagent,
        settings.budget,
        family.system_prompt,
        None if settings.memory.admit == "none" else gate or admit_all,
        offered,
        settings.delegation.subagent_prompt or SUBAGENT_PROMPT,
        settings.latency,
        depth=settings.delegation.depth,
        row_references=settings.delegation.row_references,
        workers={
            name: _worker(name, settings, subagent, engines[name])
            for name in settings.agent_workers
        },
    )
    load = family.load_program
    return driven_by(load, settings.train.roles, team) if load else team


def _worker(name: str, settings: Settings, usual: Role, engine: ChatEngine) -> Role:
    worker = settings.worker[name]
    known = [tool.name for tool in usual.tools]
    for unknown in set(worker.tools) - set(known):
        listed = ", ".join(known) or "none"
        raise ParlError(f"worker.{name}.tools names {unknown!r}; the sub-agents' are: {listed}")
    if not settings.is_paid(worker):
        engine = PricedChat(engine, worker.input_price, worker.output_price)
    return replace(
        usual,
        engine=engine,
        tools=[tool for tool in usual.tools if tool.name in (worker.tools or known)],
        temperature=worker.temperature,
        latency=settings.latency.faster(worker.speed),
        system_prompt=worker.system_prompt,
        description=worker.description,
    )


def outline(settings: Settings, family: TaskFamily) -> AgentLoop:
    """The policy under training, without engines: for what its agents are offered."""
    return trained_policy(settings, assemble(settings, family, cast(ChatEngine, None)))


def orchestrator_tools(settings: Settings, family: TaskFamily) -> list[Tool]:
    """The built-in ones too."""
    return outline(settings, family).tools


def trained_policy(settings: Settings, swarm: AgentLoop) -> AgentLoop:
    """The policy that the settings train: the swarm, or the baseline `single`."""
    return single_of(settings, swarm) if settings.train.policy == "single" else swarm


def single_of(settings: Settings, swarm: AgentLoop) -> AgentLoop:
    """The orchestrator alone at its strongest: any number of calls a turn, a managed context."""
    alone = serial_of(swarm)
    role = replace(
        alone.orchestrator, calls_per_turn=None, waves=_waves(settings), drops_results=True
    )
    # With a context that never fills, a loop needs another end: all that the swarm may write.
    limits = swarm.budget.model_dump(include={"tokens", "modelled_seconds"})
    return replace(alone, orchestrator=role, budget=alone.budget.model_copy(update=limits))


def serial_of(swarm: AgentLoop) -> AgentLoop:
    """The orchestrator alone, with the sub-agents' tools as well, or it could not do their work.

    It has as many steps as the whole swarm could take, which is enough for any task.
    """
    budget, top = swarm.budget, swarm.orchestrator
    steps = budget.critical_steps + budget.subagents * budget.subagent_steps
    theirs = [tool for role in swarm.subagent_roles for tool in role.tools]
    tools = list({tool.name: tool for tool in (*top.tools, *theirs) if not tool.delegates}.values())
    return replace(
        swarm,
        orchestrator=replace(top, tools=tools, waves=None, drops_results=False),
        subagent=None,
        workers={},
        budget=budget.lifted().model_copy(update={"critical_steps": steps}),
        gate=None,
        stops_repeating=True,
    )


def _waves(settings: Settings) -> Waves | None:
    single = settings.single
    is_offered = ASSIGN_EACH.name in settings.delegation_tools
    has_notes = is_offered if single.notes == "auto" else single.notes == "on"
    return Waves(single.wave, single.kept_turns) if has_notes else None
