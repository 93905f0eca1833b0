"""The orchestrator's two tools for delegating, and the sub-agents it has defined with them."""

from parl.episode import Call, StopReason, Transcript
from parl.swarm.tools import Tool, ToolError


# These two only declare what the model is told; `Roster` and the loop carry them out.
def create_subagent(name: str, system_prompt: str) -> None:
    """Define a sub-agent that can be given any number of tasks."""


def assign_task(agent: str, prompt: str) -> None:
    """Give a task to a sub-agent, which starts afresh and sends one reply."""


CREATE_SUBAGENT = Tool(create_subagent)
ASSIGN_TASK = Tool(assign_task)
DELEGATION_TOOLS = (CREATE_SUBAGENT, ASSIGN_TASK)


class Roster:
    """One episode's sub-agent definitions, and how many more may be started."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._started = 0
        self._system_prompts: dict[str, str] = {}

    @property
    def exhausted(self) -> bool:
        return self._started >= self._limit

    def create(self, call: Call) -> None:
        arguments = CREATE_SUBAGENT.check(call.arguments)
        self._system_prompts[arguments["name"]] = arguments["system_prompt"]
        call.result = "created"

    def assign(self, call: Call) -> None:
        """Attach a fresh sub-agent to the call, ready to be run."""
        arguments = ASSIGN_TASK.check(call.arguments)
        name = arguments["agent"]
        if name not in self._system_prompts:
            raise ToolError(f"no sub-agent is named {name!r}; use create_subagent first")
        if self.exhausted:
            raise ToolError(f"not run: the budget of {self._limit} sub-agents is spent")
        self._started += 1
        call.subagent = Transcript(name, self._system_prompts[name], arguments["prompt"])


def report_back(call: Call, subagent: Transcript) -> None:
    """Make a stopped sub-agent's one message the result of its assignment."""
    if subagent.stop_reason is StopReason.ANSWERED:
        call.result = subagent.answer
    else:
        call.fail(f"the sub-agent stopped early ({subagent.error or subagent.stop_reason})")
