"""PPO for continuous actions or for an Atari game, written as programs for PaddlePaddle PARL are.

python examples/ppo.py [Pendulum-v1 | HalfCheetah-v5 | ALE/Breakout-v5] [STEPS]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import parl
from parl.env.atari_wrappers import wrap_deepmind
from parl.env.mujoco_wrappers import wrap_rms
from parl.utils import logger
from parl.utils.rl_utils import calc_gae

NAME = sys.argv[1] if sys.argv[1:] else "Pendulum-v1"
STEPS = int(sys.argv[2]) if sys.argv[2:] else 100_000
IS_ATARI = NAME.startswith("ALE/")
GAMMA, HORIZON, EPOCHS, LR = (0.99, 256, 4, 2.5e-4) if IS_ATARI else (0.95, 1024, 10, 1e-3)


def make_env(test: bool):
    if not IS_ATARI:
        return wrap_rms(gym.make(NAME), GAMMA, test)
    import ale_py

    gym.register_envs(ale_py)
    return wrap_deepmind(gym.make(NAME), obs_format="NCHW", test=test, test_episodes=2)


def layers(inputs: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


class Steering(parl.Model):
    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.actor, self.critic = layers(obs_dim, act_dim), layers(obs_dim, 1)
        self.log_std = nn.Parameter(torch.zeros(act_dim))

    def policy(self, obs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.actor(obs), self.log_std.exp()

    def value(self, obs: torch.Tensor) -> torch.Tensor:
        return self.critic(obs)


class Watching(parl.Model):
    def __init__(self, act_dim: int) -> None:
        super().__init__()
        convolutions = nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()
        self.eyes = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(2592, 256), nn.ReLU())
        self.actor, self.critic = nn.Linear(256, act_dim), nn.Linear(256, 1)

    def policy(self, obs: torch.Tensor) -> torch.Tensor:
        return self.actor(self.eyes(obs / 255))

    def value(self, obs: torch.Tensor) -> torch.Tensor:
        return self.critic(self.eyes(obs / 255))


class Player(parl.Agent):
    def sample(self, obs: np.ndarray) -> tuple[float, np.ndarray, float]:
        value, action, logprob, _ = self.alg.sample(as_batch(obs))
        return value.item(), action[0].numpy(), logprob.item()

    def predict(self, obs: np.ndarray) -> np.ndarray:
        return self.alg.predict(as_batch(obs))[0].numpy()

    def value(self, obs: np.ndarray) -> float:
        return self.alg.value(as_batch(obs)).item()

    def learn(self, steps: list[tuple], gains: list[float], lr: float) -> None:
        obs, actions, values, logprobs, _ = (
            torch.tensor(np.array(column)) for column in zip(*steps, strict=True)
        )
        advantages = torch.tensor(gains)
        columns = obs.float(), actions, values, values + advantages, logprobs, advantages
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(steps)).split(64):
                self.alg.learn(*(column[rows] for column in columns), lr)


def as_batch(obs: np.ndarray) -> torch.Tensor:
    return torch.tensor(obs[None], dtype=torch.float32)


def evaluate(agent: Player) -> float:
    test_env = make_env(test=True)
    test_env.seed(1)
    if IS_ATARI:  # it samples, since a greedy player that has lost a ball may never serve the next
        obs = test_env.reset()
        while not test_env.get_real_done():
            obs, _, done, _ = test_env.step(agent.sample(obs)[1])
            obs = test_env.reset() if done else obs
        return float(np.mean(test_env.get_eval_rewards()))
    test_env.set_ob_rms(env.get_ob_rms())
    returns = []
    for _ in range(10):
        obs, done = test_env.reset(), False
        while not done:
            obs, _, done, info = test_env.step(agent.predict(obs))
        returns.append(info["episode"]["r"])
    return float(np.mean(returns))


torch.manual_seed(0)
env = make_env(test=False)
env.seed(0)
if IS_ATARI:
    algorithm = parl.algorithms.PPO(Watching(env.action_space.n))
else:
    model = Steering(env.observation_space.shape[0], env.action_space.shape[0])
    algorithm = parl.algorithms.PPO(model, 0.2, entropy_coef=0.0, continuous_action=True)
agent, obs = Player(algorithm), env.reset()

for start in range(0, STEPS, HORIZON):
    steps, gains = [], []
    while len(steps) < HORIZON:
        value, action, logprob = agent.sample(obs)
        next_obs, reward, done, info = env.step(action)
        steps.append((obs, action, value, logprob, reward))
        if done or len(steps) == HORIZON:
            *_, values, _, rewards = zip(*steps[len(gains) :], strict=True)
            is_terminal = done and not info.get("TimeLimit.truncated")
            following = 0.0 if is_terminal else agent.value(next_obs)
            gains += calc_gae(rewards, values, following, GAMMA, 0.95).tolist()
        if "episode" in info:
            logger.info(f"step {start + len(steps)}: an episode earned {info['episode']['r']:.0f}")
        obs = env.reset() if done else next_obs
    agent.learn(steps, gains, LR * (1 - start / STEPS))

logger.info(f"the mean return is {evaluate(agent):.1f}")
agent.save("models/player.pt")
