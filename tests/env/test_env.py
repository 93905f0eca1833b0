import ale_py
import gymnasium
import numpy as np
import pytest

from parl.env import ActionMappingWrapper, CompatWrapper, VectorEnv
from parl.env.atari_wrappers import wrap_deepmind
from parl.env.mujoco_wrappers import get_ob_rms, wrap_rms

gymnasium.register_envs(ale_py)


class OldGym:
    """Three steps under the old protocol. It observes the action that it was given."""

    observation_space = gymnasium.spaces.Box(-100, 100, (2,))
    action_space = gymnasium.spaces.Box(np.float32([0, -10]), np.float32([2, 30]))

    def seed(self, seed):
        self.seeded = seed

    def reset(self):
        self.steps = 0
        return np.zeros(2, np.float32)

    def step(self, action):
        self.steps += 1
        return action, 1.0, self.steps == 3, {}


def test_a_seed_fixes_the_episodes_without_repeating_one():
    def starts():
        env = CompatWrapper(gymnasium.make("CartPole-v1"))
        env.seed(1)
        return [env.reset().tolist() for _ in range(2)]

    first, second = starts()
    assert first != second
    assert starts() == [first, second]


def test_a_time_limit_is_told_apart():
    env = CompatWrapper(gymnasium.make("CartPole-v1", max_episode_steps=2))
    env.reset()
    assert env._max_episode_steps == 2
    assert [env.step(0)[2:] for _ in range(2)] == [
        (False, {}),
        (True, {"TimeLimit.truncated": True}),
    ]


def test_each_dimension_maps_to_its_own_bounds():
    env = ActionMappingWrapper(CompatWrapper(OldGym()))
    env.seed(4)
    env.reset()
    assert env.seeded == 4
    assert env.step(np.array([0, 0.5]))[0].tolist() == [1, 20]
    assert env.step(np.array([7, -1]))[0].tolist() == [2, -10]


def test_a_vector_resets_what_is_done():
    envs = VectorEnv([OldGym(), OldGym()])
    envs.reset()
    for _ in range(3):
        obs, rewards, dones, infos = envs.step([np.ones(2), 2 * np.ones(2)])
    assert (np.sum(obs), rewards, dones) == (0, [1, 1], [True, True])
    assert infos[1]["terminal_observation"].tolist() == [2, 2]


def test_a_test_environment_uses_the_statistics_and_leaves_them():
    env = wrap_rms(OldGym(), gamma=0.9)
    env.reset()
    for value in (0, 4, 4):
        *_, info = env.step(np.full(2, value, np.float32))
    assert info["episode"]["r"] == 3
    test = wrap_rms(OldGym(), 0.9, test=True, ob_rms=get_ob_rms(env))
    test.reset()
    obs, reward, _, _ = test.step(np.float32([6, 100]))  # the mean and the deviation are both 2
    assert (obs.tolist(), reward) == (pytest.approx([2, 10], abs=1e-3), 1)


@pytest.mark.parametrize(("order", "shape"), [("NHWC", (42, 42, 4)), ("NCHW", (4, 42, 42))])
def test_an_atari_game_goes_on_after_a_lost_life(order, shape):
    env = wrap_deepmind(gymnasium.make("BreakoutNoFrameskip-v4"), dim=42, obs_format=order)
    env.seed(0)
    lives = []
    for _ in range(2):
        assert env.reset().shape == env.observation_space.shape == shape
        done = False
        while not done:
            _, _, done, info = env.step(0)
        lives.append(info["lives"])
    assert lives == [4, 3]


def test_an_environment_gives_its_statistics_to_another():
    env, test_env = (wrap_rms(gymnasium.make("Pendulum-v1"), 0.99, test) for test in (False, True))
    env.reset(seed=0)
    for _ in range(20):
        env.step([1.0])
    test_env.set_ob_rms(rms := env.get_ob_rms())
    raw, _ = gymnasium.make("Pendulum-v1").reset(seed=5)
    assert test_env.reset(seed=5) == pytest.approx((raw - rms.mean) / rms.var**0.5, abs=1e-3)


def test_whole_games_are_counted_with_their_true_returns():
    env = wrap_deepmind(gymnasium.make("ALE/SpaceInvaders-v5"), dim=42)
    env.seed(0)
    ends, signs, info = [], 0, {}
    while "episode" not in info:
        env.reset()
        done = False
        while not done:
            _, reward, done, info = env.step(1)
            signs += reward
        ends.append(info["lives"])
    assert ends == [2, 1, 0]
    assert info["episode"]["r"] >= 5 * signs > 0  # an invader is worth at least five


@pytest.mark.parametrize("asks_after_the_reset", [True, False])
def test_each_evaluation_ends_after_its_games(asks_after_the_reset):
    env = wrap_deepmind(gymnasium.make("ALE/Breakout-v5"), dim=42, test=True, test_episodes=2)
    env.seed(0)
    for _ in range(2):
        env.reset()
        returns = [0.0]
        while not env.get_real_done():
            _, reward, done, _ = env.step(env.action_space.sample())
            returns[-1] += reward
            if done:
                returns.append(0.0)
                if asks_after_the_reset or not env.get_real_done():
                    env.reset()
        assert (env.get_eval_rewards(), len(returns)) == (returns[:2], 3)
