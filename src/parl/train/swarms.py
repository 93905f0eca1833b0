"""The swarm and its rival, as the settings describe them."""

from dataclasses import replace
from typing import cast

from parl.swarm.delegation import ASSIGN_EACH, DELEGATION_TOOLS, SUBAGENT_PROMPT
from parl.swarm.engine import ChatEngine
from parl.swarm.loop import Role, Swarm
from parl.swarm.memory import Gate, admit_all
from parl.swarm.notebook import Waves
from parl.swarm.tools import Tool
from parl.tasks.family import TaskFamily
from parl.train.settings import Settings


def swarm_of(
    settings: Settings, system_prompt: str, top: Role, subagent: Role, gate: Gate | None = None
) -> Swarm:
    """`gate` is a learned one. A memory without it admits everything."""
    offered = [DELEGATION_TOOLS[name] for name in settings.delegation_tools]
    if ASSIGN_EACH in offered:  # it can then do all that its rival can
        top = replace(top, waves=_waves(settings), drops_results=True)
    return Swarm(
        top,
        subagent,
        settings.budget,
        system_prompt,
        None if settings.memory.admit == "none" else gate or admit_all,
        offered,
        settings.delegation.subagent_prompt or SUBAGENT_PROMPT,
        settings.latency,
    )


def orchestrator_tools(settings: Settings, family: TaskFamily) -> list[Tool]:
    """All that the policy under training is offered, the built-in ones too."""
    top = Role(cast(ChatEngine, None), family.tools, calls_per_turn=family.calls_per_turn)
    swarm = swarm_of(settings, "", top, replace(top, tools=family.subagent_tools))
    return (single_of(settings, swarm) if settings.train.policy == "single" else swarm).tools


def single_of(settings: Settings, swarm: Swarm) -> Swarm:
    """The orchestrator alone at its strongest: any number of calls a turn, a managed context."""
    alone = serial_of(swarm)
    role = replace(
        alone.orchestrator, calls_per_turn=None, waves=_waves(settings), drops_results=True
    )
    # With a context that never fills, a loop needs another end: all that the swarm may write.
    limits = swarm.budget.model_dump(include={"tokens", "modelled_seconds"})
    return replace(alone, orchestrator=role, budget=alone.budget.model_copy(update=limits))


def serial_of(swarm: Swarm) -> Swarm:
    """The orchestrator alone, with the sub-agents' tools as well, or it could not do their work.

    It has as many steps as the whole swarm could take: enough for any task, and an end to loops.
    """
    budget, top = swarm.budget, swarm.orchestrator
    steps = budget.critical_steps + budget.subagents * budget.subagent_steps
    theirs = swarm.subagent.tools if swarm.subagent else ()
    tools = list({tool.name: tool for tool in (*top.tools, *theirs)}.values())
    return replace(
        swarm,
        orchestrator=replace(top, tools=tools, waves=None, drops_results=False),
        subagent=None,
        budget=budget.lifted().model_copy(update={"critical_steps": steps}),
        gate=None,
    )


def _waves(settings: Settings) -> Waves | None:
    single = settings.single
    is_offered = ASSIGN_EACH.name in settings.delegation_tools
    has_notes = is_offered if single.notes == "auto" else single.notes == "on"
    return Waves(single.wave, single.kept_turns) if has_notes else None
