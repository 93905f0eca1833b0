"""A batch of environments, on EnvPool or on Gymnasium, behind one small interface."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from numpy.typing import NDArray

from parl.env.atari_wrappers import preprocessed, pressing_fire
from parl.env.compat_wrappers import Env
from parl.env.continuous_wrappers import to_bounds
from parl.errors import ParlError, require

Array = NDArray[Any]
# Half an hour of Atari. An environment without a time limit gets this one.
_MOST_STEPS = 27_000
_ATARI = re.compile(r"ALE/|\w+NoFrameskip-")


@dataclass(frozen=True)
class Shape:
    """What a network must know of its environment."""

    obs: tuple[int, ...]
    images: bool
    actions: int  # their number, or their dimensions
    continuous: bool
    atari: bool


class Step(NamedTuple):
    next_obs: Array  # before any reset
    reward: Array
    terminated: Array
    truncated: Array


class Envs:
    """An episode that ends is reset at once. Continuous actions are given in [−1, 1]."""

    def __init__(
        self, env_id: str, count: int, seed: int, envpool: bool, renders: bool = False
    ) -> None:
        pool = _envpool(env_id, count, seed) if envpool else None
        self.on_envpool = pool is not None
        self._pool: Any = pool or _GymnasiumPool(env_id, count, seed, renders)
        self._actions: Any = self._pool.action_space
        self.shape = _shape(env_id, self._pool.observation_space, self._actions)
        self.count = count
        self.obs = self._as_input(self._pool.reset(np.arange(count, dtype=np.int32))[0])

    def step(self, actions: Array, only: Array | None = None) -> Step:
        """With `only`, the arrays have a row for each of those environments."""
        ids = np.arange(self.count, dtype=np.int32) if only is None else only.astype(np.int32)
        obs, reward, terminated, truncated, _ = self._pool.step(self._as_action(actions), ids)
        step = Step(self._as_input(obs), reward.astype(np.float32), terminated, truncated)
        self.obs = self.obs.copy()  # callers keep the earlier one
        self.obs[ids] = step.next_obs
        if len(ended := ids[terminated | truncated]):
            self.obs[ended] = self._as_input(self._pool.reset(ended)[0])
        return step._replace(truncated=truncated & ~terminated)

    def history(self) -> dict[str, Array]:
        """Each one's episode so far, as its seed and actions. EnvPool's cannot be replayed."""
        history: dict[str, Array] = {} if self.on_envpool else self._pool.history()
        return history

    def replay(self, history: Mapping[str, Array]) -> None:
        self.obs = self._as_input(self._pool.replay(history))

    def picture(self) -> Array:
        """Of the first one."""
        try:
            picture = self._pool.envs[0].render()
        except Exception as error:  # such as a lack of OpenGL
            raise ParlError(f"the environment cannot be drawn: {error}") from None
        if picture is None:
            raise ParlError("the environment cannot be drawn: it has no render mode rgb_array")
        return np.asarray(picture, np.uint8)

    @property
    def frames_per_second(self) -> float:
        rate: float = self._pool.envs[0].metadata.get("render_fps", 30)
        return rate / (4 if self.shape.atari else 1)

    def close(self) -> None:
        self._pool.close()

    def _as_input(self, obs: Array) -> Array:
        if self.shape.images:
            has_channels_first = obs.shape[1:] == self.shape.obs
            return np.ascontiguousarray(obs if has_channels_first else np.moveaxis(obs, -1, 1))
        return obs.reshape(len(obs), -1).astype(np.float32)

    def _as_action(self, actions: Array) -> Any:
        space = self._actions
        if not self.shape.continuous:
            return actions + space.start
        return to_bounds(actions.reshape(len(actions), *space.shape), space)


class _GymnasiumPool:
    """Gymnasium's environments under EnvPool's interface, which can step or reset some alone.

    An environment cannot be saved. So each episode has a seed of its own, and its actions are
    kept, from which a resumed run plays it again.
    """

    def __init__(self, env_id: str, count: int, seed: int, renders: bool) -> None:
        self.envs = [_make(env_id, renders) for _ in range(count)]
        self._seeds = list(range(seed - count, seed))  # of the episodes under way
        self._taken: list[list[Any]] = [[] for _ in range(count)]
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space

    def reset(self, ids: Array) -> tuple[Array, None]:
        for i in ids:
            self._seeds[i] += len(self.envs)
            self._taken[i] = []
        return np.array([self.envs[i].reset(seed=self._seeds[i])[0] for i in ids]), None

    def history(self) -> dict[str, Array]:
        taken = {str(i): np.array(actions) for i, actions in enumerate(self._taken)}
        return taken | {"seeds": np.array(self._seeds)}

    def replay(self, history: Mapping[str, Array]) -> Array:
        self._seeds, latest = history["seeds"].tolist(), []
        for i, env in enumerate(self.envs):
            self._taken[i] = self._listed(history[str(i)])
            latest.append(env.reset(seed=self._seeds[i])[0])
            for action in self._taken[i]:
                latest[i] = env.step(action)[0]
        return np.array(latest)

    def _listed(self, actions: Array) -> list[Any]:
        """Environments check Python's integers quicker than NumPy's."""
        return list(actions.tolist() if isinstance(self.action_space, spaces.Discrete) else actions)

    def step(self, actions: Array, ids: Array) -> tuple[Any, ...]:
        steps = []
        for i, action in zip(ids.tolist(), self._listed(actions), strict=True):
            self._taken[i].append(action)
            steps.append(self.envs[i].step(action))
        obs, reward, terminated, truncated, _ = zip(*steps, strict=True)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        return np.array(obs), np.array(reward).reshape(len(ids)), *flags, None

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _make(env_id: str, renders: bool) -> Env:
    if is_atari := bool(_ATARI.match(env_id)):
        ale = require("ale_py", extra="atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    try:
        options: dict[str, Any] = {"frameskip": 1} if is_atari else {}
        options |= {"render_mode": "rgb_array"} if renders else {}
        env = gymnasium.make(env_id, **options)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise ParlError(f"cannot make the environment {env_id!r}: {error}") from None
    if is_atari:
        env = wrappers.FrameStackObservation(pressing_fire(preprocessed(env)), 4)
    if not isinstance(space := env.observation_space, spaces.Box):
        if not space.is_np_flattenable:
            raise ParlError(f"{env_id} has observations of no fixed size: {space}")
        env = wrappers.FlattenObservation(env)
    has_limit = env.spec and env.spec.max_episode_steps
    return env if has_limit else wrappers.TimeLimit(env, _MOST_STEPS)


def _envpool(env_id: str, count: int, seed: int) -> Any:
    if not find_spec("envpool"):
        return None
    import envpool

    name = env_id.removeprefix("ALE/")
    if name not in envpool.list_all_envs():
        return None
    # Gymnasium's games have sticky actions, and EnvPool's by default have not.
    options = {"repeat_action_probability": 0.25} if _ATARI.match(env_id) else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of its spaces' dtypes
        pool = envpool.make_gymnasium(name, num_envs=count, seed=seed, num_threads=1, **options)
        has_boxes = isinstance(pool.observation_space, spaces.Box) and pool.action_space is not None
    return pool if has_boxes else None


def _shape(env_id: str, observations: Any, actions: spaces.Space[Any]) -> Shape:
    obs = observations.shape
    images = len(obs) == 3 and observations.dtype == np.uint8
    if not images:
        obs = (int(np.prod(obs)),)
    elif obs[2] < obs[0]:  # the channels come last
        obs = (obs[2], obs[0], obs[1])
    atari = bool(_ATARI.match(env_id))
    if isinstance(actions, spaces.Discrete):
        return Shape(obs, images, int(actions.n), False, atari)
    if isinstance(actions, spaces.Box) and actions.is_bounded():
        return Shape(obs, images, int(np.prod(actions.shape)), True, atari)
    raise ParlError(f"{env_id} has the actions {actions}; they must be Discrete or a bounded Box")
