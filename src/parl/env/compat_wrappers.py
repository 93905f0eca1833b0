"""Between Gymnasium's protocol and gym's old one."""

import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import spaces

Env = gymnasium.Env[Any, Any]
_TRUNCATED = "TimeLimit.truncated"


class CompatWrapper:
    """An environment under gym's old protocol: `reset` gives an observation, `step` four values.

    Args:
        env: An environment of Gymnasium or any version of gym, or a class with the same methods.

    Example:
        >>> import gymnasium
        >>> from parl.env import CompatWrapper
        >>> env = CompatWrapper(gymnasium.make("CartPole-v1"))
        >>> obs = env.reset(seed=0)
        >>> obs, reward, done, info = env.step(0)
        >>> reward, done
        (1.0, False)
    """

    def __init__(self, env: Any) -> None:
        self.env = as_gymnasium(env)
        self._seed: int | None = None

    def __getattr__(self, name: str) -> Any:
        """From the outermost layer that has it, such as the time limit's `_max_episode_steps`."""
        if not (name == "env" or name.startswith("__")):
            for layer in layers(self):
                if hasattr(layer, name):
                    return getattr(layer, name)
        raise AttributeError(f"the environment has no attribute {name!r}")

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seed the action space and the next reset. Later episodes go on from there, and differ."""
        self._seed = seed
        self.env.action_space.seed(seed)
        return [seed]

    def reset(self, **options: Any) -> Any:
        """Start an episode, and return its first observation. `options` go to the inner `reset`."""
        options.setdefault("seed", self._seed)
        self._seed = None
        return self.env.reset(**options)[0]

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        """Act, and return the observation, the reward, whether it is done, and the info.

        If only a time limit ended the episode, `info["TimeLimit.truncated"]` is true.
        """
        obs, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            info = info | {_TRUNCATED: not terminated}
        return obs, reward, bool(terminated or truncated), info


def as_gymnasium(env: Any) -> Env:
    if isinstance(env, CompatWrapper):
        return env.env if env._seed is None else _FromGym(env)
    return env if isinstance(env, gymnasium.Env) else _FromGym(env)


def layers(env: Any) -> Iterator[Any]:
    """What lies under a wrapper, from the outside in."""
    while (env := vars(env).get("env")) is not None:
        yield env


class _FromGym(Env):
    """An environment of any version of gym, or a plain class with the same methods."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _space(getattr(env, "observation_space", None))
        self.action_space = _space(getattr(env, "action_space", None))
        self.spec = getattr(env, "spec", None)
        parameters = inspect.signature(env.reset).parameters
        self._takes_seed = "seed" in parameters or not hasattr(env, "seed")

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        given = {} if options is None else {"options": options}
        if seed is not None and self._takes_seed:
            given["seed"] = seed
        elif seed is not None:
            self.env.seed(seed)
        result = self.env.reset(**given)
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def step(self, action: Any) -> Any:
        if len(result := self.env.step(action)) == 5:
            return result
        obs, reward, done, info = result
        truncated = bool(done and info.get(_TRUNCATED))
        return obs, reward, bool(done) and not truncated, truncated, info

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render(*args, **kwargs)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _space(space: Any) -> Any:
    if type(space).__name__ == "Box" and not isinstance(space, spaces.Box):
        return spaces.Box(space.low, space.high, dtype=space.dtype)
    return space
