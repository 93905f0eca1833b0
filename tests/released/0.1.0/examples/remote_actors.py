"""A2C with remote actors, written as programs for PaddlePaddle PARL are.

python examples/remote_actors.py [HOST:PORT]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

import parl
from parl.algorithms import A2C
from parl.env import CompatWrapper
from parl.utils import logger, summary
from parl.utils.rl_utils import calc_gae
from parl.utils.scheduler import LinearDecayScheduler
from parl.utils.window_stat import WindowStat

UPDATES = 120


class ActorCritic(parl.Model):
    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, size)) for size in (2, 1)
        )

    def policy(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)[:, 0]

    def policy_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(obs), self.value(obs)


def new_agent(seed: int) -> parl.Agent:
    torch.manual_seed(seed)
    return parl.Agent(A2C(ActorCritic(), {"vf_loss_coeff": 0.5, "learning_rate": 0.01}))


@parl.remote_class(wait=False)
class Actor:
    def __init__(self, seed: int) -> None:
        self.agent, self.env = new_agent(seed), CompatWrapper(gym.make("CartPole-v1"))
        self.env.seed(seed)

    def play(self, weights: dict[str, np.ndarray]) -> list[np.ndarray]:
        self.agent.set_weights(weights)
        obs, done, steps = self.env.reset(), False, []
        while not done:
            action, value = self.agent.alg.sample(torch.tensor(obs[None]))
            next_obs, reward, done, info = self.env.step(action.item())
            steps.append((obs, action.item(), reward, value.item()))
            obs = next_obs
        seen, actions, rewards, values = map(np.array, zip(*steps, strict=True))
        was_cut = info.get("TimeLimit.truncated")
        ahead = self.agent.alg.value(torch.tensor(obs[None])).item() if was_cut else 0
        advantages = calc_gae(rewards, values, ahead, 0.98, 1)
        return [seen, actions, advantages - advantages.mean(), advantages + values]


parl.connect(*sys.argv[1:])
learner, actors = new_agent(0), [Actor(1), Actor(2)]
rate, lengths = LinearDecayScheduler(0.01, UPDATES), WindowStat(20)
for update in range(UPDATES):
    running = [actor.play(learner.get_weights()) for actor in actors]
    episodes = [future.get() for future in running]
    batch = [torch.tensor(np.concatenate(parts)) for parts in zip(*episodes, strict=True)]
    learner.alg.learn(*batch, rate.step(), -0.01)
    for seen, *_ in episodes:
        lengths.add(len(seen))
    summary.add_scalar("length", lengths.mean, update)

logger.info(f"the pole stays up for {lengths.mean} steps")
learner.save("models/a2c.pt")
