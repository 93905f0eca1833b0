"""DQN on an Atari game, with evaluations, written as programs for PaddlePaddle PARL are.

python examples/dqn.py [STEPS]

Run it again, and it goes on from the agent that it saved.
"""

import sys
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import torch
from torch import nn

import parl
from parl.env.atari_wrappers import wrap_deepmind
from parl.utils import ReplayMemory, logger
from parl.utils.scheduler import LinearDecayScheduler

STEPS = int(sys.argv[1]) if sys.argv[1:] else 200_000
SIDE, EVALUATIONS, SAVED = 42, 2, Path("models/breakout.pt")


class Values(parl.Model):
    def __init__(self, act_dim: int) -> None:
        super().__init__()
        convolutions = nn.Conv2d(4, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()
        dense = nn.Flatten(), nn.Linear(2592, 256), nn.ReLU(), nn.Linear(256, act_dim)
        self.layers = nn.Sequential(*convolutions, *dense)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.layers(obs / 255)


class Player(parl.Agent):
    def sample(self, obs: np.ndarray, epsilon: float) -> int:
        values = self.alg.predict(torch.tensor(obs[None], dtype=torch.float32))[0]
        return (
            np.random.randint(len(values)) if np.random.rand() < epsilon else int(values.argmax())
        )

    def learn(self, *batch: np.ndarray) -> float:
        obs, action, reward, next_obs, terminal = map(torch.tensor, batch)
        return self.alg.learn(obs, action[:, None], reward[:, None], next_obs, terminal[:, None])


def evaluate(agent: Player, env) -> list[float]:
    obs = env.reset()
    while not env.get_real_done():
        obs, _, done, _ = env.step(agent.sample(obs, epsilon=0.05))
        obs = env.reset() if done else obs
    return env.get_eval_rewards()


gym.register_envs(ale_py)
torch.manual_seed(0)
np.random.seed(0)
env, test_env = (
    wrap_deepmind(gym.make("ALE/Breakout-v5"), SIDE, obs_format="NCHW", test=test, test_episodes=2)
    for test in (False, True)
)
agent = Player(parl.algorithms.DQN(Values(env.action_space.n), gamma=0.99, lr=1e-4))
if SAVED.exists():
    agent.restore(SAVED)
memory = ReplayMemory(min(STEPS, 20_000), env.observation_space.shape, act_dim=0)
exploring, obs = LinearDecayScheduler(0.95, STEPS // 2), env.reset()

for step in range(1, STEPS + 1):
    action = agent.sample(obs, 0.05 + exploring.step())
    next_obs, reward, done, _ = env.step(action)
    memory.append(obs, action, reward, next_obs, done)
    obs = env.reset() if done else next_obs
    if step % 4 == 0 and memory.size() > STEPS // 40:
        agent.learn(*memory.sample_batch(32))
    if step % 1000 == 0:
        agent.alg.sync_target()
    if step % (STEPS // EVALUATIONS) == 0:
        logger.info(f"step {step}: the test games earned {evaluate(agent, test_env)}")
        agent.save(SAVED)
