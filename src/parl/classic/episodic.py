"""Agents without a value function, which learn from whole episodes: PolicyGradient and ES."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from parl import algorithms
from parl.classic.agent import RlAgent, no_logprobs, to_array
from parl.classic.envs import Array
from parl.classic.networks import Probabilities, Scores
from parl.classic.segments import Moment


class ReinforceAgent(RlAgent):
    def _new_algorithm(self) -> Any:
        model = Probabilities(self.shape, self.settings).to(self.device)
        return algorithms.PolicyGradient(model, self.settings.lr)

    def predict(self, obs: Array) -> Array:
        return to_array(self.alg.predict(obs).argmax(dim=1))

    def sample(self, obs: Array, steps: int) -> tuple[Array, Array]:
        return to_array(torch.multinomial(self.alg.predict(obs), 1)[:, 0]), no_logprobs(obs)

    def learn(self, moments: Sequence[Moment]) -> float:
        """The baseline of a step is the mean return of the episodes from that step on."""
        ahead, gains = np.zeros(len(moments[0].ids)), []
        for moment in reversed(moments):
            ahead[moment.ids] = moment.reward + self.settings.gamma * ahead[moment.ids]
            gains.append(ahead[moment.ids] - ahead[moment.ids].mean() * (len(ahead) > 1))
        _, obs, actions, _ = map(np.concatenate, zip(*moments, strict=True))
        weights = np.concatenate(gains[::-1])
        return float(self.alg.learn(obs, actions, weights / (weights.std() + 1e-8)))


class EvolutionAgent(RlAgent):
    def _new_algorithm(self) -> Any:
        model = Scores(self.shape, self.settings).to(self.device)
        return algorithms.ES(model, self.settings.lr, self.settings.sigma)

    def predict(self, obs: Array) -> Array:
        scores = self.alg.predict(obs)
        return to_array(scores.tanh() if self.shape.continuous else scores.argmax(dim=1))
