"""The trainer samples groups of episodes and learns from them, as its algorithm says."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean, pstdev

from parl.config.settings import Settings
from parl.episode import Episode
from parl.errors import ParlError
from parl.method.reward import Reward, one_number_each
from parl.models.sequences import TokenSequence, to_sequences
from parl.rollout.groups import Group
from parl.rollout.sampling import RolloutBatch, Sampler
from parl.runs.checkpoints import damaged
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task
from parl.tasks.grading import with_unanswered_last
from parl.tasks.naming import Given, resolve
from parl.train.algorithm import SwarmAlgorithm
from parl.train.forking import ForkAtTheDecision

_KEY = "train.algorithms"
_STATE_FILE = "references.json"
GroupSequences = list[list[TokenSequence]]


def algorithm_of(settings: Settings, given: Given) -> type[SwarmAlgorithm]:
    """PARL with each variant that the settings choose. The user's own come first."""
    variants = [_own_algorithm(name, settings, given) for name in settings.train.algorithms]
    variants += settings.variants
    variants += [ForkAtTheDecision] if ForkAtTheDecision.is_chosen(settings) else []
    try:
        return type("Algorithm", (*dict.fromkeys(variants), SwarmAlgorithm), {})
    except TypeError as error:
        raise ParlError(f"{_KEY}: these cannot be combined: {error}") from None


def _own_algorithm(name: str, settings: Settings, given: Given) -> type[SwarmAlgorithm]:
    variant = resolve(_KEY, name, given)
    if not (isinstance(variant, type) and issubclass(variant, SwarmAlgorithm)):
        raise ParlError(f"{_KEY}: {name!r} is not a subclass of parl.SwarmAlgorithm")
    try:
        variant.check(settings)
    except ValueError as error:
        raise ParlError(f"{_KEY}: {name!r}: {error}") from None
    return variant


class Trainer:
    def __init__(self, algorithm: SwarmAlgorithm, sampler: Sampler) -> None:
        """`sampler` samples from the models that the algorithm trains."""
        self.algorithm, self.settings = algorithm, algorithm.settings
        self._sampler = sampler

    def start_sampling(self, tasks: Sequence[Task], seed: int, update: int = 1) -> RolloutBatch:
        """A group of episodes for each task."""
        return RolloutBatch(self._sampler, self.algorithm.requests(tasks, seed, update))

    def sample(self, tasks: Sequence[Task], seed: int) -> list[Group]:
        return self.start_sampling(tasks, seed).groups()

    def predict(self, tasks: Sequence[Task], seed: int, update: int = 0) -> list[Episode]:
        """An episode for each task, decoded as in evaluation."""
        requests = [
            self.algorithm.validation_request(task, derive_seed(seed, number), update)
            for number, task in enumerate(tasks)
        ]
        groups = RolloutBatch(self._sampler, requests).groups()
        return with_unanswered_last([episode for (episode,) in groups])

    def learn(self, groups: list[Group], progress: float, update: int = 1) -> dict[str, float]:
        """Reward the episodes, with `progress` of training done, and move towards the better."""
        return self.learn_streaming([groups], progress, update)

    def learn_streaming(
        self, completed: Iterable[list[Group]], progress: float, update: int
    ) -> dict[str, float]:
        """The same step, with the gradient of completed groups taken while others are sampled."""
        algorithm, learner = self.algorithm, self.algorithm.learner_at(update)
        version = learner.version
        rewards: list[Reward] = []
        has_signal: list[bool] = []

        def sequences_of(done: Iterable[Group]) -> GroupSequences:
            groups = [Group(g.task, (e for e in g if e.score is not None)) for g in done]
            has_signal.extend(False for group in groups if not group)
            groups = [group for group in groups if group]
            earned = [algorithm.rewards(group, progress, update) for group in groups]
            advantages = algorithm.across_groups(list(map(algorithm.advantages, earned)))
            kept = []
            for group, own, values in zip(groups, earned, advantages, strict=True):
                rewards.extend(own)
                for episode, reward in zip(group, own, strict=True):
                    episode.reward = reward.total
                values = one_number_each(values, group, "the algorithm's `advantages`")
                credits = algorithm.credit(group.task, own, values)
                agents = [agent for credit in credits for agent in credit.learning()]
                has_bonus = any(any(turn) for agent in agents for turn in agent.bonuses)
                has_signal.append(any(values) or has_bonus)
                is_skipped = not (has_signal[-1] or self.settings.loss.anchor)
                sequences = (sequence for agent in agents for sequence in agent.sequences())
                kept.append([replace(sequence, is_skipped=is_skipped) for sequence in sequences])
            return kept

        compares_groups = type(algorithm).across_groups is not SwarmAlgorithm.across_groups
        if compares_groups or self.settings.train.minibatches > 1:
            groups = sequences_of(chain.from_iterable(completed))
            count = max(min(self.settings.train.minibatches, len(groups)), 1)
            metrics = learner.learn_in_steps([_joined(groups[at::count]) for at in range(count)])
        else:
            metrics = learner.learn_streaming(_joined(sequences_of(done)) for done in completed)
        tops = [reward.episode.orchestrator for reward in rewards]
        if not metrics["trained_tokens"]:  # without a step, one episode is checked
            sampled = (one for top in tops for one in to_sequences(top) if one.targets)
            metrics["logprob_gap"] = next(map(learner.logprob_gap, sampled), 0.0)
        if self.settings.cluster.staleness:
            versions = {turn.weights_version for top in tops for turn in top.turns}
            metrics["staleness"] = version - min(
                (known for known in versions if known is not None), default=version
            )
        return metrics | _reward_metrics(rewards) | {"groups_with_signal": fmean(has_signal)}

    def save_checkpoint(self, directory: Path) -> None:
        self.algorithm.save_checkpoint(directory)
        if self.algorithm.state:
            try:
                text = json.dumps(self.algorithm.state)
            except (TypeError, ValueError) as error:
                raise ParlError(f"`state` is saved as JSON, and cannot be: {error}") from None
            (directory / _STATE_FILE).write_text(text)

    def load_checkpoint(self, directory: Path) -> None:
        self.algorithm.load_checkpoint(directory)
        if (path := directory / _STATE_FILE).exists():
            try:
                self.algorithm.state.update(json.loads(path.read_bytes()))
            except (TypeError, ValueError):
                raise damaged(directory, ValueError(f"{_STATE_FILE} cannot be read")) from None


def _joined(groups: GroupSequences) -> list[TokenSequence]:
    return list(chain.from_iterable(groups))


def _reward_metrics(rewards: Sequence[Reward]) -> dict[str, float]:
    first = rewards[0]
    lengths = [sum(turn.tokens for turn in one.episode.orchestrator.turns) for one in rewards]
    return {
        "reward": fmean(reward.total for reward in rewards),
        "reward_std": pstdev(reward.total for reward in rewards),
        "min_tokens": min(lengths),
        "max_tokens": max(lengths),
        **{f"r_{name}": fmean(reward.terms[name] for reward in rewards) for name in first.terms},
        "lambda_parallel": first.weights["parallel"],
        "lambda_finish": first.weights["finish"],
    }
