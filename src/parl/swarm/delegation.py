"""The orchestrator's tools for delegating, and the sub-agents it has defined with them."""

from collections.abc import Mapping
from dataclasses import dataclass

from parl.episode import Call, StopReason, Transcript
from parl.swarm.background import START_TASK, WAIT_FOR
from parl.swarm.fan_out import Items, for_each
from parl.swarm.tools import Tool, ToolError


# These only declare what the model is told; `Roster` and the loop carry them out.
def create_subagent(name: str, system_prompt: str) -> None:
    """Define a sub-agent that can be given any number of tasks."""


def assign_task(agent: str, prompt: str) -> None:
    """Give a task to a sub-agent, which starts afresh and sends one reply."""


def assign_each(agent: str, prompt: str, items: list[str]) -> None:
    """Start a sub-agent of any name for each item, with {item} in the prompt replaced. The result
    is a reference such as {{1}} and a row `item | reply` for each. In your answer, {{1}} stands for
    those rows, {{1 except A | B}} for all but two, and {{1: A}} for one reply."""


CREATE_SUBAGENT = Tool(create_subagent)
ASSIGN_TASK = Tool(assign_task)
ASSIGN_EACH = Tool(assign_each)
ONE_BY_ONE = (CREATE_SUBAGENT, ASSIGN_TASK)
BLOCKING = (*ONE_BY_ONE, ASSIGN_EACH)
DELEGATION_TOOLS = {tool.name: tool for tool in (*BLOCKING, START_TASK, WAIT_FOR)}

SPENT = "sub-agents is spent"
SUBAGENT_PROMPT = (
    "Do the task with the help of your tools. Reply with the result alone, on one line, with "
    "` | ` between several values. Reply `not found` for what you cannot find."
)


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

    def create(self, call: Call) -> None:
        arguments = CREATE_SUBAGENT.check(call.arguments)
        self._check(arguments["name"])
        self._system_prompts[arguments["name"]] = arguments["system_prompt"]
        call.result = "created"

    def assign(self, call: Call) -> None:
        """Attach a fresh sub-agent to the call, ready to be run."""
        arguments = ASSIGN_TASK.check(call.arguments)
        self._check(arguments["agent"])
        call.subagent = self._start(arguments["agent"], arguments["prompt"])

    def assign_each(self, call: Call, resolve: Items) -> None:
        """Give the call an assignment for each item. Those past the budget have failed."""
        arguments = ASSIGN_EACH.check(call.arguments)
        self._check(arguments["agent"])
        items = resolve(arguments["items"])
        for item, prompt in for_each(arguments["prompt"], list(items)).items():
            call.each.append(part := Call(ASSIGN_TASK.name, item=item, item_is_row=items[item]))
            try:
                part.subagent = self._start(arguments["agent"], prompt)
            except ToolError as error:
                part.fail(str(error))

    def _check(self, name: str) -> None:
        if self._workers and name not in self._workers:
            raise ToolError(f"the agent must be one of: {', '.join(self._workers)}")

    def _start(self, name: str, prompt: str) -> Transcript:
        system_prompt = self._system_prompts.get(name, self._default_prompt)
        if system_prompt is None:
            raise ToolError(f"no sub-agent is named {name!r}; use create_subagent first")
        if self._headcount.exhausted:
            raise ToolError(f"not run: the budget of {self._headcount.limit} {SPENT}")
        self._headcount.started += 1
        self.started += 1
        return Transcript(name, system_prompt, prompt)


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
