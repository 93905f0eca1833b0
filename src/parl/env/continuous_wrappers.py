"""Actions in [−1, 1] for an environment with other bounds."""

from typing import Any

import numpy as np
from gymnasium import spaces, wrappers

from parl.env.compat_wrappers import CompatWrapper, as_gymnasium
from parl.errors import UsageError


class ActionMappingWrapper(CompatWrapper):
    """A `CompatWrapper` that takes actions in [−1, 1] and maps each dimension to its own bounds.

    Args:
        env: An environment whose action space is a bounded box. Actions beyond ±1 are clipped.

    Example:
        >>> import gymnasium
        >>> from parl.env import ActionMappingWrapper
        >>> env = ActionMappingWrapper(gymnasium.make("Pendulum-v1"))
        >>> obs = env.reset(seed=0)
        >>> obs, reward, done, info = env.step([0.5])
        >>> float(env.unwrapped.last_u)  # the torque, which lies in [-2, 2]
        1.0
    """

    def __init__(self, env: Any) -> None:
        inner = as_gymnasium(env)
        box = inner.action_space
        if not (isinstance(box, spaces.Box) and box.is_bounded()):
            raise UsageError(f"actions can be mapped only to a bounded box, not to {box}")
        unit = spaces.Box(-1, 1, box.shape, np.float32)
        super().__init__(wrappers.TransformAction(inner, lambda a: to_bounds(a, box), unit))


def to_bounds(actions: Any, box: spaces.Box) -> Any:
    mapped = box.low + (np.asarray(actions) + 1) * (box.high - box.low) / 2
    return mapped.clip(box.low, box.high).astype(box.dtype)
