"""A group is one task's episodes, which are compared with each other."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from parl.episode import Episode
from parl.swarm.event_loop import gather
from parl.swarm.loop import AgentLoop
from parl.swarm.memory import MemoryGate
from parl.tasks.family import Task

# Runs and scores one episode of the group's task, with this swarm and this seed.
RunEpisode = Callable[[AgentLoop, int], Coroutine[Any, Any, Episode]]
SampleGroup = Callable[[AgentLoop, Sequence[int], RunEpisode], Awaitable[list[Episode]]]
SwarmChange = Callable[[AgentLoop], AgentLoop]


class Group(list[Episode]):
    def __init__(self, task: Task, episodes: Iterable[Episode]) -> None:
        super().__init__(episodes)
        self.task = task


async def independently(swarm: AgentLoop, seeds: Sequence[int], run: RunEpisode) -> list[Episode]:
    return await gather(run(swarm, seed) for seed in seeds)


@dataclass(frozen=True)
class RolloutRequest:
    """Asks for an episode for each seed. On a cluster it is pickled, with its functions."""

    task: Task
    seeds: list[int]
    update: int
    trains: bool
    sample: SampleGroup = independently
    changes: tuple[SwarmChange, ...] = ()  # to the swarm, before it is sampled
    gate: MemoryGate | None = None

    def changing(self, change: SwarmChange) -> Self:
        return replace(self, changes=(*self.changes, change))


def with_budget(swarm: AgentLoop, **limits: object) -> AgentLoop:
    return replace(swarm, budget=swarm.budget.model_copy(update=limits))
