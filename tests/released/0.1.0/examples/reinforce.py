"""REINFORCE on CartPole, written as programs for PaddlePaddle PARL are."""

import gymnasium as gym
import numpy as np
import torch

import parl
from parl.env import CompatWrapper
from parl.utils import logger
from parl.utils.rl_utils import calc_discount_sum_rewards


class Policy(parl.Model):
    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.hidden, self.head = torch.nn.Linear(obs_dim, 32), torch.nn.Linear(32, act_dim)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.head(self.hidden(obs).tanh()).softmax(dim=-1)


class Balancer(parl.Agent):
    def sample(self, obs: np.ndarray) -> int:
        return int(torch.multinomial(self.alg.predict(torch.tensor(obs)), 1))

    def learn(self, steps: list[tuple[np.ndarray, int, float]]) -> None:
        obs, actions, rewards = map(np.array, zip(*steps, strict=True))
        returns = calc_discount_sum_rewards(rewards, 0.99)
        self.alg.learn(*map(torch.tensor, (obs, actions, returns - returns.mean())))


torch.manual_seed(0)
env = CompatWrapper(gym.make("CartPole-v1"))
env.seed(0)
model = Policy(env.observation_space.shape[0], env.action_space.n)
agent = Balancer(parl.algorithms.PolicyGradient(model, lr=0.01))

lengths = []
while len(lengths) < 1000 and sum(lengths[-10:]) < 1500:
    obs, done, steps = env.reset(), False, []
    while not done:
        action = agent.sample(obs)
        next_obs, reward, done, _ = env.step(action)
        steps.append((obs, action, reward))
        obs = next_obs
    agent.learn(steps)
    lengths.append(len(steps))

logger.info(f"after {len(lengths)} episodes, the pole stays up for {np.mean(lengths[-10:])} steps")
agent.save("models/balancer.pt")
