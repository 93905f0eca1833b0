"""Asking for groups of episodes, and taking them as they finish."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from parl.config.agents import AgentSettings
from parl.config.settings import Settings
from parl.episode import Episode, StopReason
from parl.models.heap import release_freed_memory
from parl.rollout.engine_pool import EngineFactory
from parl.rollout.groups import Group, RolloutRequest, independently, with_budget
from parl.rollout.runner import RolloutRunner, check_not_down
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.loop import AgentLoop
from parl.tasks.family import TaskFamily
from parl.tasks.grading import grade_group, with_unanswered_last
from parl.tasks.trl_rewards import BatchScore

# The episodes of finished groups, by the numbers of their requests.
Completed = dict[int, list[Episode]]


def swarm_for(request: RolloutRequest, runner: RolloutRunner, factory: EngineFactory) -> AgentLoop:
    section = runner.settings.train if request.trains else runner.settings.eval
    swarm = runner.swarm(factory, section.temperature, request.trains, request.gate)
    limit = runner.settings.train.modelled_seconds or swarm.budget.modelled_seconds
    return with_budget(swarm, modelled_seconds=limit)


async def sample_group(
    request: RolloutRequest, runner: RolloutRunner, swarm: AgentLoop, room: asyncio.Semaphore
) -> list[Episode]:
    score = runner.family.score
    # Other ways to sample a group read an episode's score before they begin the next.
    batch = score if isinstance(score, BatchScore) and request.sample is independently else None

    async def run(swarm: AgentLoop, seed: int) -> Episode:
        episode = await runner.run_episode(swarm, request.task, seed, room, grades=not batch)
        if episode.orchestrator.stop_reason is StopReason.TIME_BUDGET:
            # Or the machine's load would be a part of the reward.
            cause = episode.orchestrator.error or "it took longer than budget.seconds"
            episode.score, episode.unscored_because = None, cause
        return episode

    for change in request.changes:
        swarm = change(swarm)
    episodes = await request.sample(swarm, request.seeds, run)
    if batch:
        await grade_group(batch, request.task, [e for e in episodes if not e.unscored_because])
    return with_unanswered_last(episodes)


class Sampler(Protocol):
    def start(self, requests: Sequence[RolloutRequest]) -> Iterator[Completed]:
        """The policy is at least as new as it is now. The requests share an update and a gate."""


class LocalSampler:
    """Runs all the requests in this process, once their groups are asked for."""

    def __init__(self, runner_at: Callable[[int], RolloutRunner], factory: EngineFactory) -> None:
        self._runner_at = runner_at
        self._factory = factory

    def start(self, requests: Sequence[RolloutRequest]) -> Iterator[Completed]:
        release_freed_memory()
        yield dict(enumerate(run_to_end(self._run(requests))))

    async def _run(self, requests: Sequence[RolloutRequest]) -> list[list[Episode]]:
        runner = self._runner_at(requests[0].update)
        swarm = swarm_for(requests[0], runner, self._factory)
        room = asyncio.Semaphore(runner.settings.sampler.max_sequences)
        return await gather(sample_group(request, runner, swarm, room) for request in requests)


class RolloutBatch:
    """The groups of one update or validation, which may still be under way."""

    def __init__(self, sampler: Sampler, requests: Sequence[RolloutRequest]) -> None:
        self._requests, self._arrivals = requests, sampler.start(requests)
        self._finished: dict[int, Group] = {}

    def completed(self) -> Iterator[list[Group]]:
        for done in self._arrivals:
            for number, episodes in done.items():
                self._finished[number] = Group(self._requests[number].task, episodes)
            yield [self._finished[number] for number in sorted(done)]
        check_not_down([episode for group in self._finished.values() for episode in group])

    def groups(self) -> list[Group]:
        """All of them, in the order of their tasks."""
        for _ in self.completed():
            pass
        return [self._finished[number] for number in sorted(self._finished)]


def runners_by_update(
    settings: Settings, family: TaskFamily, load: Callable[[AgentSettings], EngineFactory]
) -> Callable[[int], RolloutRunner]:
    """The sub-agents of every update load now, so that a wrong name shows at once."""
    by_agent = {a: RolloutRunner.of(settings, family, a, load) for a in settings.subagents}
    return lambda update: by_agent[settings.subagent_at(update)]
