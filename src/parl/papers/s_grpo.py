"""S-GRPO: a group's later episodes repeat its first one, and are made to answer early."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from parl.episode import Transcript
from parl.rollout.forking import forked, replaying
from parl.rollout.groups import RolloutRequest, with_budget
from parl.swarm.loop import AgentLoop
from parl.tasks.family import Task
from parl.train.algorithm import SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings


class EarlyExits(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.signal.fork == "exits"

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        sample = partial(forked, early_exits)
        return [replace(usual, sample=sample) for usual in super().requests(tasks, seed, update)]


def early_exits(swarm: AgentLoop, trunk: Transcript, count: int) -> list[AgentLoop]:
    """After each of the trunk's waves but its last, spread evenly. The rest start afresh."""
    waves = range(1, len(trunk.turns) - 1)
    kept = min(count, len(waves))
    exits = []
    for at in (waves[number * len(waves) // kept] for number in range(kept)):
        shared = trunk.turns[:at]
        steps = sum(turn.critical_steps for turn in shared) + 1
        exits.append(with_budget(replaying(swarm, shared), critical_steps=steps, warns=True))
    return exits + [swarm] * (count - kept)
