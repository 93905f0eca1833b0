"""Who takes part in an episode, and the tools that each of them is offered."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from parl.episode import Transcript
from parl.swarm.budget import Budget
from parl.swarm.delegation import ASSIGN_EACH, DELEGATION_TOOLS, ONE_BY_ONE, SUBAGENT_PROMPT
from parl.swarm.latency import Latency
from parl.swarm.memory import MemoryGate
from parl.swarm.notes import CALL_EACH, KEEP_NOTE
from parl.swarm.references import ROWS_AS_ITEMS
from parl.swarm.role import Role
from parl.swarm.settings import FILL_TABLE
from parl.swarm.tools import Tool


@dataclass(frozen=True)
class Team:
    """An orchestrator and its sub-agents. With `subagent=None` it works alone."""

    orchestrator: Role
    subagent: Role | None
    budget: Budget
    system_prompt: str = ""
    gate: MemoryGate | None = None  # without one, sub-agents share no memory
    delegation: Sequence[Tool] = ONE_BY_ONE
    subagent_prompt: str = SUBAGENT_PROMPT  # for those that the orchestrator has not defined
    latency: Latency = field(default_factory=Latency)
    # A user gains from the other sub-agents' work after an outage, and from the reply that really
    # comes first. Training must not score what an outage or the machine's load decided.
    serves_users: bool = False
    # Ends to a loop, for a baseline that has all the steps that it wants.
    stops_repeating: bool = False
    max_input_tokens: float = math.inf
    depth: int = 1  # levels of sub-agents
    row_references: bool = False
    workers: Mapping[str, Role] = field(default_factory=dict)  # if any, they replace `subagent`

    @property
    def tools(self) -> list[Tool]:
        """All that the orchestrator is offered."""
        return self.tools_of(self.orchestrator, 0)

    @property
    def subagent_roles(self) -> list[Role]:
        return list(self.workers.values() or [self.subagent]) if self.subagent else []

    def role_of(self, name: str) -> Role:
        assert self.subagent
        return self.workers.get(name, self.subagent)

    def tools_of(self, role: Role, level: int) -> list[Tool]:
        """Ours give way to its own of the same name."""
        built_in: list[Tool] = []
        if role.waves and role.tools and not role.calls_per_turn:
            built_in += (CALL_EACH, KEEP_NOTE)
        if self.subagent and self.budget.subagents and level < self.depth:
            built_in += self.delegation
        taken = {tool.name for tool in role.tools}
        ours = [self._described(tool) for tool in built_in if tool.name not in taken]
        return [*role.tools, *ours]

    def offered(self, agent: Transcript, level: int = 0) -> Iterator[tuple[Transcript, list[Tool]]]:
        """The agent and the sub-agents beneath it, each with the tools that it had."""
        yield agent, self.tools_of(self.role_of(agent.name) if level else self.orchestrator, level)
        for part in agent.parts:
            if part.subagent and part.name != FILL_TABLE:  # whose workers hold no conversation
                yield from self.offered(part.subagent, level + 1)

    @cached_property
    def system_prompts(self) -> dict[str, str]:
        """The workers'."""
        return {
            name: role.system_prompt or self.subagent_prompt for name, role in self.workers.items()
        }

    @cached_property
    def default_prompt(self) -> str | None:
        """None where a sub-agent must be defined first, as in PARL."""
        return None if set(self.delegation) <= set(ONE_BY_ONE) else self.subagent_prompt

    def _described(self, tool: Tool) -> Tool:
        """Without these settings, a tool reads as it did to the models that were trained on it."""
        if self.row_references and tool in (ASSIGN_EACH, CALL_EACH):
            tool = tool.adding(ROWS_AS_ITEMS)
        if self.workers and tool.name in DELEGATION_TOOLS and "agent" in tool.schema["properties"]:
            about = (
                f"{name} ({role.description})" if role.description else name
                for name, role in self.workers.items()
            )
            tool = tool.adding(f"The agent must be one of: {'; '.join(about)}.")
        return tool
