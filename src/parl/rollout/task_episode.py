"""One episode on one task, inside the task's environment."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from parl.episode import StopReason, Transcript
from parl.errors import Outage
from parl.program.loop import ProgramLoop
from parl.swarm.causes import Cause
from parl.swarm.environment import opened
from parl.swarm.loop import AgentLoop
from parl.tasks.family import Task, TaskFamily

Watch = Callable[[Transcript], None] | None


@asynccontextmanager
async def run_task(
    swarm: AgentLoop,
    family: TaskFamily,
    task: Task,
    seed: int = 0,
    watch: Watch = None,
    context: Mapping[str, Any] | None = None,
) -> AsyncIterator[tuple[Transcript, Any]]:
    """The ended episode and its environment, which stays open meanwhile, for the score."""
    opener = partial(family.environment, task) if family.environment else None
    context = family.context_of(task) if context is None else context
    async with AsyncExitStack() as stack:
        try:
            environment = await stack.enter_async_context(opened(opener, swarm.budget.tool_seconds))
        except Outage as outage:
            top, environment = Transcript("orchestrator", swarm.system_prompt, task.question), None
            top.stop_reason, top.error = StopReason.OUTAGE, Cause.of(outage)
        else:
            own = opener if family.subagent_environment == "own" else None
            if isinstance(swarm, ProgramLoop):
                top = await swarm.run_program(task, seed, watch, environment)
            else:
                top = await swarm.run(task.question, seed, watch, context, environment, own)
        yield top, environment


async def run_question(
    swarm: AgentLoop,
    family: TaskFamily,
    question: str,
    seed: int,
    watch: Watch,
    context: Mapping[str, Any] | None,
) -> Transcript:
    """A user's question is a task without an answer, whose columns are its context."""
    task = Task("question", question, None, fields=context or {})
    async with run_task(swarm, family, task, seed, watch, task.fields) as (top, _):
        return top
