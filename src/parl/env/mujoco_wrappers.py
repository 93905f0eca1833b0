"""Observations and rewards scaled by their running statistics."""

from typing import Any

import numpy as np
from gymnasium import wrappers

from parl.env.compat_wrappers import CompatWrapper, Env, as_gymnasium, layers

_LIMIT = 10.0


def wrap_rms(
    env: Any, gamma: float | None, test: bool = False, ob_rms: Any = None
) -> CompatWrapper:
    """Scale observations and rewards by running statistics, under gym's old protocol.

    Scaled values are clipped to ±10. The last info of an episode has its unscaled return, as
    `info["episode"]["r"]`. The environment has `get_ob_rms()` and `set_ob_rms(ob_rms)`.

    Args:
        env: An environment whose observations are arrays.
        gamma: The discount of the return whose spread scales the rewards. None leaves them alone.
        test: Freeze the statistics, and keep the environment's own rewards.
        ob_rms: Another environment's statistics of observations, from `get_ob_rms`.

    Example:
        >>> import gymnasium
        >>> from parl.env.mujoco_wrappers import wrap_rms
        >>> env = wrap_rms(gymnasium.make("Pendulum-v1"), gamma=0.99)
        >>> env.reset(seed=0).shape
        (3,)
    """
    recorded = wrappers.RecordEpisodeStatistics(as_gymnasium(env))
    scaled = _Normalized(recorded)
    scaled.update_running_mean = not test
    if ob_rms is not None:
        scaled.obs_rms = ob_rms
    inner: Env = wrappers.TransformObservation(scaled, lambda o: np.clip(o, -_LIMIT, _LIMIT), None)
    if gamma is not None and not test:
        inner = wrappers.ClipReward(wrappers.NormalizeReward(inner, gamma), -_LIMIT, _LIMIT)
    return CompatWrapper(inner)


def get_ob_rms(env: Any) -> Any:
    """Find an environment's running statistics of observations, to give to a test environment.

    Args:
        env: What `wrap_rms` returned. An environment without such statistics gives None.

    Example:
        >>> import gymnasium
        >>> from parl.env.mujoco_wrappers import get_ob_rms, wrap_rms
        >>> ob_rms = get_ob_rms(wrap_rms(gymnasium.make("Pendulum-v1"), gamma=0.99))
        >>> ob_rms.mean.shape
        (3,)
        >>> test_env = wrap_rms(gymnasium.make("Pendulum-v1"), None, test=True, ob_rms=ob_rms)
    """
    scaling = (layer for layer in layers(env) if isinstance(layer, wrappers.NormalizeObservation))
    return next((layer.obs_rms for layer in scaling), None)


class _Normalized(wrappers.NormalizeObservation[Any, Any, Any]):
    def get_ob_rms(self) -> Any:
        return self.obs_rms

    def set_ob_rms(self, ob_rms: Any) -> None:
        self.obs_rms = ob_rms
