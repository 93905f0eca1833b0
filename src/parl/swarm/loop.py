"""The episode loop: from a question to the transcript of all that a team did about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from parl.episode import StopReason, Transcript
from parl.errors import ParlError
from parl.swarm.agent import Agent, EpisodeState
from parl.swarm.allowance import Allowance
from parl.swarm.causes import Cause
from parl.swarm.changing import holding, latest_states
from parl.swarm.environment import Opener
from parl.swarm.memory import SharedMemory
from parl.swarm.roster import Headcount, all_down
from parl.swarm.team import Team
from parl.swarm.tools import ToolContext, check_context


@dataclass(frozen=True)
class AgentLoop(Team):
    """A team that can be run."""

    async def run(
        self,
        question: str,
        seed: int = 0,
        watch: Callable[[Transcript], None] | None = None,
        context: Mapping[str, Any] | None = None,
        environment: object = None,
        own_environment: Opener | None = None,
    ) -> Transcript:
        """Answer one question. The result holds all finished work, however the episode stopped.

        `watch` is given the transcript at the start, and may read it while it grows. `context`
        fills the tools' hidden parameters. All agents share the open `environment`, unless
        `own_environment` opens one for each of the orchestrator's sub-agents.
        """
        budget = self.budget
        transcript = Transcript("orchestrator", self.system_prompt, question)
        tool_context = ToolContext(context or {}, budget.tool_seconds, transcript)
        for role in (self.orchestrator, *self.subagent_roles):
            check_context(role.tools, tool_context.hidden)
        if watch:
            watch(transcript)
        memory = SharedMemory(self.gate, budget.result_chars) if self.gate else None
        headcount = Headcount(budget.subagents)
        state = EpisodeState(self, headcount, memory, tool_context, own_environment)
        agent = Agent(state, self.orchestrator, transcript, seed, environment)
        tools = [*self.tools, *(tool for role in self.subagent_roles for tool in role.tools)]
        try:
            documents = await latest_states(tools) if self.serves_users else {}
        except ParlError as error:  # which is not the asker's mistake
            logged = f"the documents cannot be read: {Cause.of(error).loggable}"
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, Cause(str(error), logged)
            return transcript
        with holding(documents):
            await agent.run(Allowance.of(budget), budget.seconds)
        if tool_context.was_starved and not transcript.error:
            transcript.stop_reason = StopReason.OUTAGE
            transcript.error = Cause("time ran out while a call waited for its tool's rate limit")
        if not transcript.error and (cause := all_down(transcript)):
            transcript.stop_reason, transcript.error = StopReason.OUTAGE, cause
        return transcript
