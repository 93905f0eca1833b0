"""Asking for groups of episodes, and taking them as they finish."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from parl.episode import Episode
from parl.swarm.event_loop import run_to_end, together
from parl.swarm.loop import Swarm
from parl.swarm.memory import Gate
from parl.tasks.family import Task, TaskFamily
from parl.train.heap import release_freed_memory
from parl.train.players import Player
from parl.train.rollout import Arena, check_not_down
from parl.train.settings import AgentSettings, Settings

Group = list[Episode]
# Finished groups, by the numbers of their jobs.
Wave = dict[int, Group]


@dataclass(frozen=True)
class Job:
    """An episode of one task for each seed. It says all but the weights, so it can run anywhere."""

    task: Task
    seeds: list[int]
    update: int
    trains: bool
    gate: Gate | None = None
    step_budget: int | None = None

    def swarm(self, arena: Arena, player: Player) -> Swarm:
        section = arena.settings.train if self.trains else arena.settings.eval
        swarm = arena.swarm(player, section.temperature, self.trains, self.gate)
        limit = arena.settings.train.modelled_seconds or swarm.budget.modelled_seconds
        return replace(swarm, budget=swarm.budget.model_copy(update={"modelled_seconds": limit}))

    async def play(self, arena: Arena, swarm: Swarm, room: asyncio.Semaphore) -> Group:
        if self.step_budget:
            budget = swarm.budget.model_copy(update={"critical_steps": self.step_budget})
            swarm = replace(swarm, budget=budget)
        return await together(arena.play(swarm, self.task, seed, room) for seed in self.seeds)


class Sampler(Protocol):
    def start(self, jobs: Sequence[Job]) -> Iterator[Wave]:
        """The policy is at least as new as it is now. The jobs differ only in their tasks."""


class LocalSampler:
    """Runs all the jobs in this process, once their groups are asked for."""

    def __init__(self, arena_at: Callable[[int], Arena], player: Player) -> None:
        self._arena_at = arena_at
        self._player = player

    def start(self, jobs: Sequence[Job]) -> Iterator[Wave]:
        release_freed_memory()
        yield dict(enumerate(run_to_end(self._play(jobs))))

    async def _play(self, jobs: Sequence[Job]) -> list[Group]:
        arena = self._arena_at(jobs[0].update)
        swarm = jobs[0].swarm(arena, self._player)
        room = asyncio.Semaphore(arena.settings.sampler.max_sequences)
        return await together(job.play(arena, swarm, room) for job in jobs)


class Batch:
    """The groups of one update or validation, which may still be under way."""

    def __init__(self, arrivals: Iterator[Wave]) -> None:
        self._arrivals = arrivals
        self._finished: Wave = {}

    def waves(self) -> Iterator[list[Group]]:
        for wave in self._arrivals:
            self._finished |= wave
            yield [wave[number] for number in sorted(wave)]
        check_not_down([episode for group in self._finished.values() for episode in group])

    def groups(self) -> list[Group]:
        """All of them, in the order of their tasks."""
        for _ in self.waves():
            pass
        return [self._finished[number] for number in sorted(self._finished)]


def arenas(
    settings: Settings, family: TaskFamily, player_of: Callable[[AgentSettings], Player]
) -> Callable[[int], Arena]:
    """The arena of each update. Late sub-agents load now, so that a wrong name shows at once."""
    by_agent = {a: Arena(family, player_of(a), settings, a.temperature) for a in settings.subagents}
    return lambda update: by_agent[settings.subagent_at(update)]
