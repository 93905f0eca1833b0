"""The tools for delegating. Their docstrings are what the model is told."""

from functools import partial
from typing import Literal

from parl.episode import Call
from parl.swarm.fan_out import for_each
from parl.swarm.references import rows
from parl.swarm.tools import ToolError, fitted
from parl.swarm.workspace import SwarmTool, Workspace

SUBAGENT_PROMPT = (
    "Do the task with the help of your tools. Reply with the result alone, on one line, with "
    "` | ` between several values. Reply `not found` for what you cannot find."
)


def create_subagent(name: str, system_prompt: str, *, call: Call, workspace: Workspace) -> None:
    """Define a sub-agent that can be given any number of tasks."""
    workspace.roster.define(name, system_prompt)
    call.result = "created"


def assign_task(agent: str, prompt: str, *, call: Call, workspace: Workspace) -> None:
    """Give a task to a sub-agent, which starts afresh and sends one reply."""
    call.subagent = workspace.roster.start(agent, prompt)


def assign_each(
    agent: str, prompt: str, items: list[str], *, call: Call, workspace: Workspace
) -> None:
    """Start a sub-agent of any name for each item, with {item} in the prompt replaced. The result
    is a reference such as {{1}} and a row `item | reply` for each. In your answer, {{1}} stands for
    those rows, {{1 except A | B}} for all but two, and {{1: A}} for one reply."""
    workspace.roster.check(agent)
    is_row = workspace.references.items(items)
    for item, own_prompt in for_each(prompt, list(is_row)).items():
        call.each.append(part := Call(ASSIGN_TASK.name, item=item, item_is_row=is_row[item]))
        try:
            part.subagent = workspace.roster.start(agent, own_prompt)
        except ToolError as error:
            part.fail(str(error))

    def show_replies() -> None:
        # What is cut from view is still in the reference.
        shown = fitted(rows(call.each, with_errors=True), workspace.result_chars)
        call.result = f"{workspace.references.add(call)}\n{shown}"

    workspace.work.afterwards.append(show_replies)


def start_task(agent: str, prompt: str, *, call: Call, workspace: Workspace) -> None:
    """Give a task to a sub-agent and go on without waiting. The result is the task's number."""
    call.subagent = workspace.roster.start(agent, prompt)


def wait_for(
    tasks: list[int] | None = None,
    until: Literal["all", "first"] = "all",
    cancel_rest: bool = False,
    *,
    call: Call,
    workspace: Workspace,
) -> None:
    """Get the replies of started tasks, by default of all that you have not got yet. With "first",
    wait only until one has replied. Tasks that still run when you answer are cancelled."""
    if workspace.work.wait:
        raise ToolError("not run: the limit is one wait_for per turn")
    workspace.work.wait = partial(workspace.background.wait, call, tasks, until, cancel_rest)


CREATE_SUBAGENT = SwarmTool(create_subagent, goes_first=True)
ASSIGN_TASK = SwarmTool(assign_task, starts_subagents=True)
ASSIGN_EACH = SwarmTool(assign_each, starts_subagents=True, has_references=True)
START_TASK = SwarmTool(start_task, starts_subagents=True)
WAIT_FOR = SwarmTool(wait_for)
ONE_BY_ONE = (CREATE_SUBAGENT, ASSIGN_TASK)
BLOCKING = (*ONE_BY_ONE, ASSIGN_EACH)
DELEGATION_TOOLS = {tool.name: tool for tool in (*BLOCKING, START_TASK, WAIT_FOR)}
