"""The sub-agents that an agent has defined and started, and what they report back."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from parl.episode import Call, StopReason, Transcript
from parl.errors import Outage
from parl.swarm.causes import loggable
from parl.swarm.tools import ToolError

SPENT = "sub-agents is spent"


@dataclass
class Headcount:
    """The sub-agents of a whole episode, at every level."""

    limit: int
    started: int = 0

    @property
    def exhausted(self) -> bool:
        return self.started >= self.limit


class Roster:
    """The sub-agents that one agent has defined."""

    def __init__(
        self, headcount: Headcount, workers: Mapping[str, str], default_prompt: str | None
    ) -> None:
        """If there are `workers`, with their system prompts, no other name will do. Otherwise a
        sub-agent must be defined before it is given a task, unless there is a `default_prompt`."""
        self._headcount = headcount
        self._workers = workers
        self._default_prompt = default_prompt
        self._system_prompts = dict(workers)
        self.started = 0

    def check(self, name: str) -> None:
        if self._workers and name not in self._workers:
            raise ToolError(f"the agent must be one of: {', '.join(self._workers)}")

    def define(self, name: str, system_prompt: str) -> None:
        self.check(name)
        self._system_prompts[name] = system_prompt

    def start(self, name: str, prompt: str) -> Transcript:
        """A fresh sub-agent, ready to be run."""
        self.check(name)
        system_prompt = self._system_prompts.get(name, self._default_prompt)
        if system_prompt is None:
            raise ToolError(f"no sub-agent is named {name!r}; use create_subagent first")
        if self._headcount.exhausted:
            raise ToolError(f"not run: the budget of {self._headcount.limit} {SPENT}")
        self._headcount.started += 1
        self.started += 1
        return Transcript(name, system_prompt, prompt)


def all_down(agent: Transcript) -> str | None:
    """The cause, if it has sub-agents and none could work. Its answer would then be made up."""
    subagents = agent.subagents
    causes = [own.error for own in subagents if own.stop_reason is StopReason.OUTAGE]
    return causes[0] if causes and len(causes) == len(subagents) else None


def collect(call: Call, subagent: Transcript, serves_users: bool) -> None:
    """Report back, but in training a sub-agent's outage is the whole episode's."""
    if subagent.stop_reason is StopReason.OUTAGE:
        if not serves_users:
            raise Outage(subagent.error)
        logging.getLogger("parl").warning("a sub-agent failed: %s", loggable(subagent.error))
    report_back(call, subagent)


def report_back(call: Call, subagent: Transcript) -> None:
    """Make a stopped sub-agent's one message the result of its assignment."""
    if subagent.stop_reason is StopReason.ANSWERED and (subagent.answer or "").strip():
        call.result = subagent.answer
    elif subagent.stop_reason is StopReason.ANSWERED:
        call.fail("the sub-agent ended with an empty message")
    elif subagent.stop_reason is StopReason.OUTAGE:  # whose cause names the operator's addresses
        call.fail("the sub-agent's model or tool is down")
    else:
        call.fail(f"the sub-agent stopped early ({subagent.error or subagent.stop_reason})")
