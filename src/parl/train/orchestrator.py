"""The orchestrator as a `parl.Agent`: it samples groups of episodes and learns from them."""

from collections.abc import Sequence
from statistics import fmean

from parl.core import Agent
from parl.episode import Episode
from parl.method.advantages import group_advantages
from parl.method.reward import compute_reward
from parl.tasks.family import Task
from parl.train.learners import ClippedPolicyGradient
from parl.train.players import Player
from parl.train.rollout import Arena
from parl.train.sequences import TokenSequence, to_sequence

Group = list[Episode]


class Orchestrator(Agent):
    alg: ClippedPolicyGradient

    def __init__(self, algorithm: ClippedPolicyGradient, arena: Arena, player: Player) -> None:
        """`player` samples from the algorithm's model."""
        super().__init__(algorithm)
        self.arena = arena
        self._player = player
        self._settings = arena.settings

    def sample(self, tasks: Sequence[Task], seed: int) -> list[Group]:
        """A group of episodes for each task."""
        size = self._settings.train.group_size
        swarm = self.arena.swarm(self._player, self._settings.train.temperature, trainable=True)
        episodes = self.arena.roll_out(swarm, [task for task in tasks for _ in range(size)], seed)
        return [episodes[start : start + size] for start in range(0, len(episodes), size)]

    def predict(self, tasks: Sequence[Task], seed: int) -> list[Episode]:
        """An episode for each task, decoded as in evaluation."""
        swarm = self.arena.swarm(self._player, self._settings.eval.temperature)
        return self.arena.roll_out(swarm, tasks, seed)

    def learn(self, groups: Sequence[Group], progress: float) -> dict[str, float]:
        """Reward the episodes, with `progress` of training done, and move towards the better."""
        metrics = self._reward([episode for group in groups for episode in group], progress)
        with_signal = [sequences for group in groups if (sequences := _with_advantages(group))]
        metrics["groups_with_signal"] = len(with_signal) / len(groups)
        count = max(min(self._settings.train.minibatches, len(with_signal)), 1)
        steps = [
            self.alg.learn([sequence for group in with_signal[start::count] for sequence in group])
            for start in range(count)
        ]
        metrics |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        metrics["trained_tokens"] = sum(step["trained_tokens"] for step in steps)
        # Only the first step has the sampler's weights. Without a step, one episode is checked.
        first = next(episode for group in groups for episode in group if episode.score is not None)
        metrics["logprob_gap"] = (
            steps[0]["logprob_gap"]
            if with_signal
            else self.alg.logprob_gap(to_sequence(first.orchestrator))
        )
        return metrics

    def _reward(self, episodes: Sequence[Episode], progress: float) -> dict[str, float]:
        settings, budget = self._settings.reward, self._settings.budget.critical_steps
        rewards = []
        for episode in episodes:
            if episode.score is not None:
                reward = compute_reward(
                    episode.orchestrator, episode.score, settings, budget, progress
                )
                episode.reward = reward.total
                rewards.append(reward)
        lambda_parallel, lambda_finish = settings.lambdas(progress)
        return {
            "reward": fmean(reward.total for reward in rewards),
            "r_parallel": fmean(reward.r_parallel for reward in rewards),
            "r_finish": fmean(reward.r_finish for reward in rewards),
            "r_steps": fmean(reward.r_steps for reward in rewards),
            "lambda_parallel": lambda_parallel,
            "lambda_finish": lambda_finish,
        }


def _with_advantages(group: Group) -> list[TokenSequence]:
    """The group as training data; nothing if it is tied or has under two rewards."""
    advantages = group_advantages([episode.reward for episode in group])
    if not any(advantages):
        return []
    return [
        to_sequence(episode.orchestrator, advantage)
        for episode, advantage in zip(group, advantages, strict=True)
        if advantage is not None
    ]
