"""PARL's algorithm. A variant is a subclass that overrides a step, whether ours or a user's.

Settings import the variants, so nothing here imports torch or the settings themselves.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from parl.episode import Transcript
from parl.method.advantages import centred
from parl.method.reward import Reward, Rewarder
from parl.models.sequences import TokenSequence, to_sequences
from parl.rollout.groups import Group, RolloutRequest
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily

if TYPE_CHECKING:
    from parl.config.settings import Settings
    from parl.models.language_model import LanguageModel
    from parl.rollout.engine_pool import EnginePool
    from parl.train.learners import PolicyLearner


@dataclass(frozen=True)
class Setup:
    """The parts of a run that an algorithm works with."""

    settings: Settings
    family: TaskFamily
    rewarder: Rewarder
    learner: PolicyLearner
    engines: EnginePool


class Credit:
    """What one agent of an episode is taught. It mirrors the agent's transcript."""

    def __init__(self, agent: Transcript, advantage: float) -> None:
        self.agent = agent
        self.advantage = advantage
        # For each turn, what is added to the advantage of each of its sampled tokens.
        self.bonuses = [[0.0] * len(turn.sampled_ids) for turn in agent.turns]
        self.weight = 1.0  # of each of its tokens in the mean loss
        self.subagents = [Credit(subagent, advantage) for subagent in agent.subagents]

    def add(self, turn: int, bonus: float, tokens: slice = slice(None)) -> None:
        self.bonuses[turn][tokens] = [own + bonus for own in self.bonuses[turn][tokens]]

    def learning(self) -> Iterator[Credit]:
        """Those of this agent and of all beneath it, but for the frozen ones."""
        if any(turn.trainable for turn in self.agent.turns):
            yield self
        for subagent in self.subagents:
            yield from subagent.learning()

    def sequences(self) -> list[TokenSequence]:
        return to_sequences(self.agent, self.advantage, self.bonuses, self.weight)


class SwarmAlgorithm:
    """How groups of episodes are sampled, and what each of their tokens is taught.

    This class is PARL as published. Subclass it, override a step, and name the subclass in
    `train.algorithms`. The subclasses that a run uses are combined into one, so call `super()`
    wherever you add to a step and do not replace it.

    Args:
        setup: The run's settings, task family, rewarder, learner and engines.

    Attributes:
        setup: As given.
        settings: The run's settings.
        state: A dict that each checkpoint keeps as JSON. Use a key of your own, and look it up
            each time: a resumed run replaces the values.

    Example:
        >>> import parl
        >>> class AgainstTheBest(parl.SwarmAlgorithm):
        ...     def advantages(self, rewards):
        ...         best = max(reward.total for reward in rewards)
        ...         return [reward.total - best for reward in rewards]
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings, self.state = setup, setup.settings, setup.rewarder.state

    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        """Say whether the settings turn a built-in variant on."""
        return False

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Raise a `ValueError` if it cannot run with these settings."""

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        """Say how each task's group is sampled. Updates count from 1."""
        size = self.settings.train.group_size
        seeds = (derive_seed(seed, number) for number in range(len(tasks) * size))
        return [
            RolloutRequest(task, [next(seeds) for _ in range(size)], update, trains=True)
            for task in tasks
        ]

    def validation_request(self, task: Task, seed: int, update: int) -> RolloutRequest:
        """Say how a validation task's one episode is sampled."""
        return RolloutRequest(task, [seed], update, trains=False)

    def rewards(self, group: Group, progress: float, update: int) -> list[Reward]:
        """Reward a group's scored episodes, with `progress` of training done."""
        return self.setup.rewarder(group, progress, update)

    def advantages(self, rewards: Sequence[Reward]) -> list[float]:
        """Give each episode of one group its advantage. With all of them 0, it teaches nothing."""
        return centred([reward.total for reward in rewards])

    def across_groups(self, advantages: list[list[float]]) -> list[list[float]]:
        """Rescale a whole update's advantages. If overridden, learning waits for every group."""
        return advantages

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        """Pass each episode's advantage on to its tokens, and to sub-agents that learn."""
        pairs = zip(rewards, advantages, strict=True)
        return [Credit(reward.episode.orchestrator, advantage) for reward, advantage in pairs]

    def after_update(self, groups: Sequence[Group]) -> dict[str, float]:
        """Learn anything else from the update's groups, and give metrics to log."""
        return {}

    def learner_at(self, update: int) -> PolicyLearner:
        """Give the learner that takes this update's step."""
        return self.setup.learner

    def subagent_model(self) -> LanguageModel | None:
        """Give the sub-agents' model, if this algorithm trains one."""
        return None

    def improves(self, score: float, start_score: float) -> bool:
        """Say whether a checkpoint with this validation score may replace the start as the best."""
        return True

    def forgets_best(self, update: int) -> bool:
        """Say whether checkpoints from before this update can no longer be the best."""
        return False

    def save_checkpoint(self, directory: Path) -> None:
        """Write what has been learned."""
        self.setup.learner.save_checkpoint(directory)

    def load_checkpoint(self, directory: Path) -> None:
        """Read what `save_checkpoint` wrote."""
        self.setup.learner.load_checkpoint(directory)


def check_one_process(settings: Settings, key: str) -> None:
    """For a variant that reaches into the policy's model, which a cluster's driver lacks."""
    if settings.cluster.workers:
        raise ValueError(f"runs with {key} need one process: set cluster.workers=0")


def local_policy(setup: Setup) -> LanguageModel:
    """The model that learns, in a run of one process."""
    from parl.train.learners import Learner

    assert isinstance(setup.learner, Learner)
    return setup.learner.model
