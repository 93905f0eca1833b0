"""Several environments, stepped together."""

from collections.abc import Sequence
from typing import Any

from parl.env.compat_wrappers import CompatWrapper


class VectorEnv:
    """Several environments stepped together in this process, under gym's old protocol.

    Args:
        envs: Environments of Gymnasium or gym.

    Example:
        >>> import gymnasium
        >>> from parl.env import VectorEnv
        >>> envs = VectorEnv([gymnasium.make("CartPole-v1") for _ in range(2)])
        >>> observations = envs.reset()
        >>> observations, rewards, dones, infos = envs.step([0, 1])
        >>> rewards, dones
        ([1.0, 1.0], [False, False])
    """

    def __init__(self, envs: Sequence[Any]) -> None:
        self.envs = list(envs)
        self.envs_num = len(self.envs)
        self._adapted = [e if isinstance(e, CompatWrapper) else CompatWrapper(e) for e in self.envs]

    def reset(self) -> list[Any]:
        """Reset every environment, and return their first observations."""
        return [env.reset() for env in self._adapted]

    def step(self, actions: Sequence[Any]) -> tuple[list[Any], ...]:
        """Take one action in each, and return lists of observations, rewards, dones and infos.

        One that is done resets itself, and its last observation is `info["terminal_observation"]`.
        """
        results = []
        for env, action in zip(self._adapted, actions, strict=True):
            obs, reward, done, info = env.step(action)
            if done:
                obs, info = env.reset(), info | {"terminal_observation": obs}
            results.append((obs, reward, done, info))
        return tuple(map(list, zip(*results, strict=True)))
