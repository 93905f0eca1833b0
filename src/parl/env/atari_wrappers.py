"""Atari games as in the DQN paper (Mnih et al., 2015)."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from parl.env.compat_wrappers import CompatWrapper, Env, as_gymnasium
from parl.errors import UsageError, require

_FRAMES = 4
_Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]


def wrap_deepmind(
    env: Any,
    dim: int = 84,
    framestack: bool = True,
    obs_format: str = "NHWC",
    test: bool = False,
    test_episodes: int = 3,
) -> CompatWrapper:
    """Wrap an Atari game as in the DQN paper, under gym's old protocol.

    The step that ends a whole game has its true return and length, as `r` and `l` in
    `info["episode"]`.

    Args:
        env: The game.
        dim: The side of the grey, square frames.
        framestack: Whether an observation is the last four frames, or only one.
        obs_format: "NHWC" stacks the frames on the last axis, and "NCHW" on the first.
        test: Keep whole games and true rewards. Otherwise a lost life ends an episode, and
            rewards are their signs.
        test_episodes: With `test`, the environment's `get_real_done()` is true once so many games
            have ended, and `get_eval_rewards()` gives their returns. The count then starts again.

    Example::

        import ale_py, gymnasium
        from parl.env.atari_wrappers import wrap_deepmind

        env = wrap_deepmind(gymnasium.make("ALE/Pong-v5"), obs_format="NCHW")
        obs = env.reset()  # (4, 84, 84)
    """
    if obs_format not in ("NHWC", "NCHW"):
        raise UsageError(f"obs_format must be NHWC or NCHW, not {obs_format!r}")
    if test_episodes < 1:
        raise UsageError(f"test_episodes must be at least 1, not {test_episodes}")
    game: Env = wrappers.RecordEpisodeStatistics(preprocessed(as_gymnasium(env), dim))
    if not test:
        game = wrappers.TransformReward(_EndsWithLife(game), lambda r: np.sign(float(r)))
    game = pressing_fire(game)
    if test:
        game = _Evaluation(game, test_episodes)
    if framestack:
        game = wrappers.FrameStackObservation(game, _FRAMES)
    if framestack and obs_format == "NHWC":
        space = spaces.Box(0, 255, (dim, dim, _FRAMES), np.uint8)
        game = wrappers.TransformObservation(game, lambda obs: np.moveaxis(obs, 0, -1), space)
    return CompatWrapper(game)


def preprocessed(env: Env, dim: int = 84) -> Env:
    """Give an Atari game small grey frames, and repeat each action for four frames.

    Args:
        env: A Gymnasium game. One that skips frames itself, as the `-v5` ones do, skips no more.
        dim: The side of the square frames.

    Example::

        import ale_py, gymnasium
        from parl.env.atari_wrappers import preprocessed

        obs, info = preprocessed(gymnasium.make("ALE/Pong-v5")).reset()  # (84, 84)
    """
    require("cv2", extra="atari")
    skip = _FRAMES if getattr(env.unwrapped, "_frameskip", 1) == 1 else 1
    return wrappers.AtariPreprocessing(env, frame_skip=skip, screen_size=dim)


def pressing_fire(env: Env) -> Env:
    """Press FIRE after each reset, since some Atari games wait for it before they start.

    Args:
        env: A Gymnasium game. It is returned as it is unless its action 1 is FIRE.

    Example::

        import ale_py, gymnasium
        from parl.env.atari_wrappers import pressing_fire

        env = pressing_fire(gymnasium.make("ALE/Breakout-v5"))
    """
    game: Any = env.unwrapped
    return _PressesFire(env) if game.get_action_meanings()[1] == "FIRE" else env


class _PressesFire(_Wrapper):
    """Some games wait for it before they start."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**options)
        obs, _, terminated, truncated, info = self.env.step(1)
        return self.env.reset() if terminated or truncated else (obs, info)


class _Evaluation(_Wrapper):
    """Programs ask whether it is over before the reset that follows its last game, or after. So
    it stays over until the next step, or until a reset that follows their asking."""

    def __init__(self, env: Env, games: int) -> None:
        super().__init__(env)
        self._games, self._is_over, self._was_told = games, False, False
        self._returns: list[float] = []
        self._last_returns: list[float] = []

    def step(self, action: Any) -> Any:
        *_, terminated, truncated, info = result = self.env.step(action)
        if terminated or truncated:
            self._returns.append(float(info["episode"]["r"]))
        self._is_over, self._was_told = len(self._returns) == self._games, False
        if self._is_over:
            self._last_returns, self._returns = self._returns, []
        return result

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._is_over &= not self._was_told
        return self.env.reset(**options)

    def get_real_done(self) -> bool:
        self._was_told = True
        return self._is_over

    def get_eval_rewards(self) -> list[float]:
        return list(self._last_returns)


class _EndsWithLife(_Wrapper):
    """The game itself goes on after such an end. Gymnasium's own option starts it afresh."""

    _lives = 0
    _paused_at: tuple[Any, dict[str, Any]] | None = None

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        has_lost_one = 0 < info["lives"] < self._lives and not (terminated or truncated)
        self._lives, self._paused_at = info["lives"], (obs, info) if has_lost_one else None
        return obs, reward, terminated or has_lost_one, truncated, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        paused_at, self._paused_at = self._paused_at if seed is None else None, None
        obs, info = paused_at or self.env.reset(seed=seed, options=options)
        self._lives = info["lives"]
        return obs, info
