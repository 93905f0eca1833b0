"""Learners and algorithms around a tiny model."""

import torch
from tiny_models import complete_all

from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.inference.engine import LocalEngine
from parl.method.loss import LossSettings
from parl.method.reward import Reward, Rewarder
from parl.models.sequences import TokenSequence
from parl.rollout.engine_pool import EnginePool
from parl.tasks.family import TaskFamily
from parl.train.algorithm import Setup
from parl.train.learners import ClippedPolicyGradient, adamw
from parl.train.trainer import algorithm_of

_NO_TASKS = TaskFamily("", [], [], None, None, None)


class Spy(torch.optim.SGD):
    """Keeps the gradient and leaves the weights alone."""

    def __init__(self, model):
        super().__init__(model.parameters(), lr=0)

    def step(self):
        self.gradient = torch.cat([p.grad.flatten() for p in self.param_groups[0]["params"]])


def learner(model, optimizers=None, microbatch_tokens=2048, temperature=1.0):
    optimizers = optimizers or adamw(model, 1e-3)
    return ClippedPolicyGradient(model, optimizers, microbatch_tokens, LossSettings(), temperature)


def sampled(model, prompt, advantage):
    (completion,) = complete_all(LocalEngine(model), [prompt], max_tokens=len(prompt))
    ids = prompt + completion.token_ids
    return TokenSequence(ids, list(range(len(prompt), len(ids))), completion.logprobs, advantage)


def algorithm(*overrides, policy=None, recipe=None):
    """The one that these settings choose."""
    settings = load_settings(recipe, ["model.device=cpu", *overrides])
    own = policy and learner(policy, temperature=settings.train.temperature)
    engines = EnginePool.of(RunContext(settings))
    setup = Setup(settings, _NO_TASKS, Rewarder(settings.reward), own, engines)
    return algorithm_of(settings, {})(setup)


def plain_rewards(*scores):
    return [Reward(None, {"score": score}, {"score": 1}) for score in scores]


def unweighted(*episodes):
    return [Reward(episode, {}, {}) for episode in episodes]
