"""Asking for groups of episodes, and taking them as they finish."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from parl.config.agents import AgentSettings
from parl.config.settings import Settings
from parl.episode import Episode
from parl.models.heap import release_freed_memory
from parl.rollout import forking
from parl.rollout.engine_pool import EngineFactory
from parl.rollout.runner import RolloutRunner, check_not_down
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.memory import MemoryGate
from parl.tasks.family import Task, TaskFamily

Group = list[Episode]
# Finished groups, by the numbers of their requests.
Completed = dict[int, Group]
_FORKS = {"decision": forking.at_the_decision, "exits": forking.early_exits}


@dataclass(frozen=True)
class RolloutRequest:
    """A group: one task's episode for each seed. Given the weights, it can run anywhere."""

    task: Task
    seeds: list[int]
    update: int
    trains: bool
    gate: MemoryGate | None = None
    step_budget: int | None = None

    def swarm(self, runner: RolloutRunner, factory: EngineFactory) -> AgentLoop:
        section = runner.settings.train if self.trains else runner.settings.eval
        swarm = runner.swarm(factory, section.temperature, self.trains, self.gate)
        if self.trains and runner.settings.signal.trains_subagents(self.update):
            swarm = _with_subagents_learning(swarm)
        limit = runner.settings.train.modelled_seconds or swarm.budget.modelled_seconds
        return replace(swarm, budget=swarm.budget.model_copy(update={"modelled_seconds": limit}))

    async def run(self, runner: RolloutRunner, swarm: AgentLoop, room: asyncio.Semaphore) -> Group:
        if self.step_budget:
            budget = swarm.budget.model_copy(update={"critical_steps": self.step_budget})
            swarm = replace(swarm, budget=budget)
        group, swarms = Group(), [swarm] * len(self.seeds)
        if self.trains and (fork := _FORKS.get(runner.settings.signal.fork)):
            group.append(await runner.run_episode(swarm, self.task, self.seeds[0], room))
            swarms = fork(swarm, group[0].orchestrator, len(self.seeds) - 1)
        pairs = zip(swarms, self.seeds[len(group) :], strict=True)
        group += await gather(runner.run_episode(it, self.task, seed, room) for it, seed in pairs)
        for episode in group[1:]:  # an early exit is rewarded against its trunk's budget
            episode.step_budget = group[0].step_budget
        return group


def _with_subagents_learning(swarm: AgentLoop) -> AgentLoop:
    """The orchestrator is frozen meanwhile. It still samples, or it might never delegate."""
    top, subagent = swarm.orchestrator, swarm.subagent
    assert subagent
    learning = replace(subagent, temperature=top.temperature, trainable=True)
    return replace(swarm, orchestrator=replace(top, trainable=False), subagent=learning)


class Sampler(Protocol):
    def start(self, requests: Sequence[RolloutRequest]) -> Iterator[Completed]:
        """The policy is at least as new as it is now. The requests differ only in their tasks."""


class LocalSampler:
    """Runs all the requests in this process, once their groups are asked for."""

    def __init__(self, runner_at: Callable[[int], RolloutRunner], factory: EngineFactory) -> None:
        self._runner_at = runner_at
        self._factory = factory

    def start(self, requests: Sequence[RolloutRequest]) -> Iterator[Completed]:
        release_freed_memory()
        yield dict(enumerate(run_to_end(self._run(requests))))

    async def _run(self, requests: Sequence[RolloutRequest]) -> list[Group]:
        runner = self._runner_at(requests[0].update)
        swarm = requests[0].swarm(runner, self._factory)
        room = asyncio.Semaphore(runner.settings.sampler.max_sequences)
        return await gather(request.run(runner, swarm, room) for request in requests)


class RolloutBatch:
    """The groups of one update or validation, which may still be under way."""

    def __init__(self, arrivals: Iterator[Completed]) -> None:
        self._arrivals = arrivals
        self._finished: Completed = {}

    def completed(self) -> Iterator[list[Group]]:
        for done in self._arrivals:
            self._finished |= done
            yield [done[number] for number in sorted(done)]
        check_not_down([episode for group in self._finished.values() for episode in group])

    def groups(self) -> list[Group]:
        """All of them, in the order of their tasks."""
        for _ in self.completed():
            pass
        return [self._finished[number] for number in sorted(self._finished)]


def runners_by_update(
    settings: Settings, family: TaskFamily, load: Callable[[AgentSettings], EngineFactory]
) -> Callable[[int], RolloutRunner]:
    """Late sub-agents load now, so that a wrong name shows at once."""
    by_agent = {a: RolloutRunner.of(settings, family, a, load) for a in settings.subagents}
    return lambda update: by_agent[settings.subagent_at(update)]
