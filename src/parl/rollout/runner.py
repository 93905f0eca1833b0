"""Running a swarm on many tasks at once, and scoring what it answers."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from parl.config.agents import AgentSettings
from parl.config.settings import Settings
from parl.episode import Call, Episode, StopReason, Transcript
from parl.errors import ParlError
from parl.models.heap import release_freed_memory
from parl.rollout.assembly import assemble, trained_policy
from parl.rollout.engine_pool import EngineFactory
from parl.rollout.task_episode import run_task
from parl.swarm.engine import ChatEngine
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.memory import MemoryGate
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.tasks.grading import grade_episode, with_unanswered_last
from parl.tasks.support import cells_of, supported_share

if TYPE_CHECKING:
    from parl.tables.plan import Plan

_MOST_UNSCORED = 0.1
NOT_THE_POLICYS_FAULT = (StopReason.OUTAGE, StopReason.ERROR)


@dataclass(frozen=True)
class RolloutRunner:
    """Runs and scores episodes. All policies meet the same tasks, sub-agents and limits in it."""

    family: TaskFamily
    subagent: EngineFactory | None
    settings: Settings
    subagent_temperature: float = 0.0
    workers: Mapping[str, EngineFactory] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        settings: Settings,
        family: TaskFamily,
        subagent: AgentSettings,
        load: Callable[[AgentSettings], EngineFactory],
    ) -> Self:
        workers = {name: load(worker.agent) for name, worker in settings.chat_workers.items()}
        factory = load(subagent) if settings.has_subagents else None
        return cls(family, factory, settings, subagent.temperature, workers)

    def swarm(
        self,
        factory: EngineFactory,
        temperature: float,
        trainable: bool = False,
        gate: MemoryGate | None = None,
    ) -> AgentLoop:
        """The policy that the settings train: the swarm, or the single agent."""
        return trained_policy(self.settings, self.delegating(factory, temperature, trainable, gate))

    def delegating(
        self,
        factory: EngineFactory,
        temperature: float,
        trainable: bool = False,
        gate: MemoryGate | None = None,
    ) -> AgentLoop:
        subagent, workers = self._frozen()
        return assemble(
            self.settings,
            self.family,
            factory(),
            None if self.settings.subagent.shares_policy else subagent,
            temperature=temperature,
            subagent_temperature=self.subagent_temperature,
            trainable=trainable,
            gate=gate,
            workers=workers,
        )

    def plain(self, plans: Mapping[str, "Plan"]) -> AgentLoop:
        """The table's workers without an orchestrator. `plans` has one for each question."""
        from parl.rollout.table_workers import plain_loop

        subagent, workers = self._frozen()
        engines = {name: workers.get(name, subagent) for name in self.settings.table_workers}
        return plain_loop(self.settings, self.family, engines, plans)

    def _frozen(self) -> tuple[ChatEngine | None, dict[str, ChatEngine]]:
        """New engines for the sub-agents, and for the workers by name."""
        workers = {name: new_engine() for name, new_engine in self.workers.items()}
        return self.subagent() if self.subagent else next(iter(workers.values()), None), workers

    def roll_out(
        self,
        swarm: AgentLoop,
        tasks: Sequence[Task],
        seed: int,
        on_episode: Callable[[Episode], None] = lambda episode: None,
    ) -> list[Episode]:
        """An episode for each task, in order. A task may be listed many times."""
        room = asyncio.Semaphore(self.settings.sampler.max_sequences)

        async def run_one(index: int, task: Task) -> Episode:
            episode = await self.run_episode(swarm, task, derive_seed(seed, index), room)
            on_episode(episode)
            return episode

        release_freed_memory()
        episodes = run_to_end(gather(run_one(*pair) for pair in enumerate(tasks)))
        check_not_down(episodes)
        return with_unanswered_last(episodes)

    async def run_episode(
        self, swarm: AgentLoop, task: Task, seed: int, room: asyncio.Semaphore, grades: bool = True
    ) -> Episode:
        async with AsyncExitStack() as stack:
            async with room:  # an episode's clock starts only once the sampler has room for it
                playing = run_task(swarm, self.family, task, seed)
                orchestrator, environment = await stack.enter_async_context(playing)
            episode = _episode(task, orchestrator, swarm.budget.critical_steps)
            if orchestrator.stop_reason in NOT_THE_POLICYS_FAULT:
                episode.unscored_because = orchestrator.error
            elif grades:
                await grade_episode(self.family.score, task, episode, environment)
        return episode


def _episode(task: Task, orchestrator: Transcript, step_budget: int) -> Episode:
    return Episode(
        task.id,
        task.kind,
        orchestrator,
        step_budget=step_budget,
        best_critical_steps=task.best_critical_steps,
        width=task.width,
        splittable=task.splittable,
        splits_late=task.splits_late,
        supported=supported_share(cells_of(orchestrator)),
    )


def check_not_down(episodes: Sequence[Episode]) -> None:
    if all(episode.score is None for episode in episodes):
        raise ParlError(f"no episode could be scored: {episodes[0].unscored_because}")
    # Going on would silently train and measure only the episodes that do without what is down.
    subagents = [agent for episode in episodes for agent in episode.orchestrator.descendants]
    down = [agent for agent in subagents if agent.stop_reason is StopReason.OUTAGE]
    if down and not any(agent.turns for agent in subagents):
        raise ParlError(f"no sub-agent could be reached: {down[0].error}")
    agents = [*(episode.orchestrator for episode in episodes), *subagents]
    down = [agent for agent in agents if agent.stop_reason is StopReason.OUTAGE]
    failures = [agent.error for agent in down if any(call.failed for call in _tool_calls(agent))]
    if failures and all(call.failed for agent in agents for call in _tool_calls(agent)):
        raise ParlError(f"no tool call succeeded: {failures[0]}")


def warn_of_unscored(episodes: Sequence[Episode], where: str) -> None:
    """Failures seldom strike at random: the long episodes go first, and the rest mislead."""
    warn_of_failed_programs(episodes, where)
    causes = [episode.unscored_because for episode in episodes if episode.score is None]
    if len(causes) > _MOST_UNSCORED * len(episodes):
        message = "%s: %d of %d episodes were left out without a score, such as for %r"
        logging.getLogger("parl").warning(message, where, len(causes), len(episodes), causes[0])


def warn_of_failed_programs(episodes: Sequence[Episode], where: str) -> None:
    tops = [episode.orchestrator for episode in episodes]
    if causes := [top.error for top in tops if top.stop_reason is StopReason.PROGRAM_FAILED]:
        message = "%s: %d of %d episodes count as unanswered, such as for %r"
        logging.getLogger("parl").warning(message, where, len(causes), len(tops), causes[0])


def _tool_calls(agent: Transcript) -> list[Call]:
    return [call for call in agent.parts if not call.is_delegation]
