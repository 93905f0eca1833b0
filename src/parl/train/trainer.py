"""The trainer, a `parl.Agent`: it samples groups of episodes and learns from them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

from parl.config.settings import Settings
from parl.core import Agent
from parl.episode import Episode
from parl.method.advantages import advantages
from parl.method.references import CostHistory
from parl.method.reward import Reward, Rewarder
from parl.models.memory_gate import LearnedGate
from parl.models.sequences import TokenSequence, to_sequences
from parl.rollout.sampling import Group, RolloutBatch, RolloutRequest, Sampler
from parl.runs.checkpoints import TRAINED_SUBAGENT, damaged
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task
from parl.train.learners import PolicyLearner
from parl.train.signal.choice import TokenSignal
from parl.train.signal.majority import majority_scores

_REFERENCES = "references.json"
# The sequences of each group that has a gradient to give.
GroupSequences = list[list[TokenSequence]]


class Trainer(Agent):
    alg: PolicyLearner

    def __init__(
        self,
        algorithm: PolicyLearner,
        sampler: Sampler,
        settings: Settings,
        rewarder: Rewarder | None = None,
        signals: Sequence[TokenSignal] = (),
        subagent_learner: PolicyLearner | None = None,
    ) -> None:
        """`sampler` samples from the algorithm's model, and from that of `subagent_learner`."""
        super().__init__(algorithm)
        self._signals, self._subagent_learner = signals, subagent_learner
        self._tasks: dict[str, Task] = {}
        self._sampler = sampler
        self.settings = settings
        self.rewarder = rewarder or Rewarder(settings.reward)
        self._gate = LearnedGate(settings.memory) if settings.memory.admit == "learned" else None

    def start_sampling(self, tasks: Sequence[Task], seed: int, update: int = 1) -> RolloutBatch:
        """A group of episodes for each task."""
        train, gate = self.settings.train, self._gate.sample if self._gate else None
        self._tasks = {task.id: task for task in tasks}
        size, rng, requests = train.group_size, Random(derive_seed(seed, "budgets")), []
        for number, task in enumerate(tasks):
            seeds = [derive_seed(seed, number * size + member) for member in range(size)]
            is_limited = train.random_steps and train.policy != "single"
            steps = rng.randint(*train.random_steps) if is_limited else None
            requests.append(
                RolloutRequest(task, seeds, update, trains=True, gate=gate, step_budget=steps)
            )
        return RolloutBatch(self._sampler.start(requests))

    def sample(self, tasks: Sequence[Task], seed: int) -> list[Group]:
        return self.start_sampling(tasks, seed).groups()

    def predict(self, tasks: Sequence[Task], seed: int, update: int = 0) -> list[Episode]:
        """An episode for each task, decoded as in evaluation."""
        gate = self._gate.predict if self._gate else None
        requests = [
            RolloutRequest(task, [derive_seed(seed, number)], update, trains=False, gate=gate)
            for number, task in enumerate(tasks)
        ]
        return [episode for (episode,) in RolloutBatch(self._sampler.start(requests)).groups()]

    def learner_at(self, update: int) -> PolicyLearner:
        is_theirs = self.settings.signal.trains_subagents(update)
        return self._subagent_learner if self._subagent_learner and is_theirs else self.alg

    def learn(self, groups: list[Group], progress: float, update: int = 1) -> dict[str, float]:
        """Reward the episodes, with `progress` of training done, and move towards the better."""
        return self.learn_streaming([groups], progress, update)

    def learn_streaming(
        self, completed: Iterable[list[Group]], progress: float, update: int
    ) -> dict[str, float]:
        """The same step, with the gradient of completed groups taken while others are sampled."""
        settings, version, learner = self.settings, self.alg.version, self.learner_at(update)
        episodes: list[Episode] = []
        rewards: list[Reward] = []
        has_signal: list[bool] = []

        def sequences_of(done: Iterable[Group]) -> GroupSequences:
            scored = [[episode for episode in group if episode.score is not None] for group in done]
            labelled = list(map(self._labelled, scored))
            earned = [self.rewarder(group, progress, update) for group in labelled]
            episodes.extend(episode for group in scored for episode in group)
            rewards.extend(reward for group in earned for reward in group)
            by_group = advantages(earned, settings.reward.advantage)
            kept = []
            for group, values in zip(labelled, by_group, strict=True):
                can_teach = group and (any(values) or self._signals or settings.loss.anchor)
                own = self._sequences(group, values) if can_teach else []
                has_signal.append(any(values) or any(it.bonuses for it in own))
                kept += [own] if has_signal[-1] or (group and settings.loss.anchor) else []
            return kept

        if settings.reward.advantage == "dler" or settings.train.minibatches > 1:
            groups = (group for done in completed for group in done)
            metrics = self._improve(learner, sequences_of(groups))
        else:
            metrics = learner.learn_streaming(list(_joined(sequences_of(it))) for it in completed)
        if not metrics["trained_tokens"]:  # without a step, one episode is checked
            sampled = (it for e in episodes for it in to_sequences(e.orchestrator) if it.targets)
            metrics["logprob_gap"] = next(map(learner.logprob_gap, sampled), 0.0)
        for episode, reward in zip(episodes, rewards, strict=True):
            episode.reward = reward.total
        if settings.cluster.staleness:
            metrics["staleness"] = version - min(_versions(episodes), default=version)
        metrics |= _reward_metrics(rewards) | {"groups_with_signal": fmean(has_signal)}
        return metrics | (self._gate.learn(episodes) if self._gate else {})

    def save_checkpoint(self, directory: Path) -> None:
        self.alg.save_checkpoint(directory)
        if self._subagent_learner:
            self._subagent_learner.save_checkpoint(directory / TRAINED_SUBAGENT)
        if self.rewarder.references != CostHistory():
            (directory / _REFERENCES).write_text(self.rewarder.references.model_dump_json())
        if self._gate:
            self._gate.save_checkpoint(directory)

    def load_checkpoint(self, directory: Path) -> None:
        self.alg.load_checkpoint(directory)
        if self._subagent_learner:
            self._subagent_learner.load_checkpoint(directory / TRAINED_SUBAGENT)
        if (path := directory / _REFERENCES).exists():
            try:
                self.rewarder.references = CostHistory.model_validate_json(path.read_bytes())
            except ValueError:
                raise damaged(directory, ValueError(f"{_REFERENCES} cannot be read")) from None
        if self._gate:
            self._gate.load_checkpoint(directory)

    def _labelled(self, group: Group) -> Group:
        """The episodes themselves keep their scores against any gold, for the logs."""
        if self.settings.signal.labels == "gold":
            return group
        scores = majority_scores([episode.orchestrator.answer for episode in group])
        return [replace(episode, score=it) for episode, it in zip(group, scores, strict=True)]

    def _sequences(self, group: Group, values: Sequence[float]) -> list[TokenSequence]:
        """Sub-agents that learn get their episode's advantage too."""
        bonuses = [it(self._tasks[group[0].task_id], group) for it in self._signals]
        sequences: list[TokenSequence] = []
        for episode, advantage in zip(group, values, strict=True):
            agents = [a for a in episode.orchestrator.walk() if any(t.trainable for t in a.turns)]
            for own in (to_sequences(agent, advantage, bonuses) for agent in agents):
                if self.settings.signal.average == "agents":
                    weight = 1 / len(agents) / sum(len(it.targets) for it in own)
                    sequences += [replace(it, weight=weight) for it in own]
                else:
                    sequences += own
        return sequences

    def _improve(self, learner: PolicyLearner, sequences: GroupSequences) -> dict[str, float]:
        count = max(min(self.settings.train.minibatches, len(sequences)), 1)
        steps = [learner.learn(list(_joined(sequences[start::count]))) for start in range(count)]
        steps = [step for step in steps if step["trained_tokens"]] or steps
        metrics = {name: fmean(step[name] for step in steps) for name in steps[0]}
        metrics["trained_tokens"] = sum(step["trained_tokens"] for step in steps)
        # Only the first step has the sampler's weights.
        return metrics | {"logprob_gap": steps[0].get("logprob_gap", 0.0)}


def _joined(sequences: GroupSequences) -> Iterator[TokenSequence]:
    return (sequence for group in sequences for sequence in group)


def _versions(episodes: Sequence[Episode]) -> Iterator[int]:
    turns = (turn for episode in episodes for turn in episode.orchestrator.turns)
    return (turn.weights_version for turn in turns if turn.weights_version is not None)


def _reward_metrics(rewards: Sequence[Reward]) -> dict[str, float]:
    first = rewards[0]
    return {
        "reward": fmean(reward.total for reward in rewards),
        **{f"r_{name}": fmean(reward.terms[name] for reward in rewards) for name in first.terms},
        "lambda_parallel": first.weights["parallel"],
        "lambda_finish": first.weights["finish"],
    }
