"""Experience: some steps of several environments, or whole episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from parl.classic.envs import Array, Envs, Step


@dataclass(frozen=True)
class Segment:
    """Arrays lead with (T, N), and `obs` with (T + 1, N)."""

    obs: Array
    action: Array
    logprob: Array
    reward: Array
    terminated: Array
    truncated: Array
    cut_obs: dict[tuple[int, int], Array]  # where a time limit left each episode, by (t, n)
    returns: list[float]  # of the episodes that ended

    @property
    def steps(self) -> int:
        return self.reward.size

    def next_obs(self) -> Array:
        following = self.obs[1:].copy()
        for place, obs in self.cut_obs.items():
            following[place] = obs
        return following

    @classmethod
    def side_by_side(cls, parts: Sequence["Segment"]) -> "Segment":
        names = ("obs", "action", "logprob", "reward", "terminated", "truncated")
        arrays = {name: np.concatenate([getattr(p, name) for p in parts], axis=1) for name in names}
        width = parts[0].reward.shape[1]
        cut_obs = {
            (t, index * width + n): obs
            for index, part in enumerate(parts)
            for (t, n), obs in part.cut_obs.items()
        }
        return cls(**arrays, cut_obs=cut_obs, returns=[r for part in parts for r in part.returns])


class Recorder:
    """Makes segments of the steps that it is told of."""

    def __init__(self, obs: Array, clips_rewards: bool) -> None:
        self.obs = obs
        self._clips_rewards = clips_rewards
        self.totals = np.zeros(len(obs))  # the returns so far
        self._begin()

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, action: Array, logprob: Array, step: Step, obs_after_reset: Array) -> None:
        ended = step.terminated | step.truncated
        self.totals += step.reward
        if ended.any():
            self._returns += self.totals[ended].tolist()
            self.totals[ended] = 0
            for n in np.flatnonzero(step.truncated).tolist():
                self._cut_obs[len(self), n] = step.next_obs[n]
        reward = np.sign(step.reward) if self._clips_rewards else step.reward
        self._rows.append((self.obs, action, logprob, reward, step.terminated, step.truncated))
        self.obs = obs_after_reset

    def take(self) -> Segment:
        obs, *others = zip(*self._rows, strict=True)
        action, logprob, reward, terminated, truncated = map(np.array, others)
        ends = terminated, truncated, self._cut_obs, self._returns
        self._begin()
        return Segment(np.array([*obs, self.obs]), action, logprob, reward, *ends)

    def _begin(self) -> None:
        self._rows: list[tuple[Array, ...]] = []
        self._cut_obs: dict[tuple[int, int], Array] = {}
        self._returns: list[float] = []


class Moment(NamedTuple):
    """One step of the environments that were still running."""

    ids: Array
    obs: Array
    action: Array
    reward: Array


def play_episodes(
    envs: Envs, act: Callable[[Array], Array], keep: Callable[[Moment], None] = lambda _: None
) -> tuple[Array, int]:
    """One episode in each environment, which must be at a start. Their returns, and all steps."""
    returns, steps, ids = np.zeros(envs.count), 0, np.arange(envs.count)
    while len(ids):
        action = act(obs := envs.obs[ids])
        step = envs.step(action, ids)
        keep(Moment(ids, obs, action, step.reward))
        returns[ids] += step.reward
        steps += len(ids)
        ids = ids[~(step.terminated | step.truncated)]
    return returns, steps
