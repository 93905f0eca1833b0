"""The default models: layers of `hidden` units, after convolutions if the input is an image."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from parl.classic.envs import Shape
from parl.classic.settings import RlSettings
from parl.core import Model

# Channels, kernel and stride: the DQN paper's, and ones that leave something of a small image.
_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_SMALL_CONVOLUTIONS = ((16, 3, 1), (32, 3, 2))
_SMALLEST_SIDE = 36
_LOG_STD_RANGE = (-20.0, 2.0)


class Moments(nn.Module):
    """Running statistics. They are buffers, so that they are saved and sent with the weights."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def update(self, rows: Tensor) -> None:
        self.count += len(rows)
        share, shift = len(rows) / self.count, rows.mean(dim=0) - self.mean
        self.variance.lerp_(rows.var(dim=0, correction=0), share)
        self.variance += shift.square() * share * (1 - share)
        self.mean += shift * share

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * (self.variance + 1e-8).rsqrt()).clamp(-10, 10)


class _Pixels(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=torch.channels_last) / 255  # faster on a CPU


def _encoder(shape: Shape, settings: RlSettings, layer_norm: bool = False) -> tuple[nn.Module, int]:
    """What turns an observation into a vector, and that vector's size."""
    if not shape.images:
        return Moments(shape.obs[0]) if settings.normalize else nn.Identity(), shape.obs[0]
    is_small = min(shape.obs[1:]) < _SMALLEST_SIDE
    encoder, channels = nn.Sequential(_Pixels()), shape.obs[0]
    for width, kernel, stride in _SMALL_CONVOLUTIONS if is_small else _CONVOLUTIONS:
        encoder.append(nn.Conv2d(channels, width, kernel, stride, padding=int(is_small)))
        encoder.extend([nn.GroupNorm(1, width)] * layer_norm + [nn.ReLU(inplace=True)])
        channels = width
    encoder.append(nn.Flatten())
    return encoder, encoder(torch.zeros(1, *shape.obs)).shape[1]


class _Layers(nn.Sequential):
    def forward(self, rows: Tensor) -> Tensor:
        for layer in self:  # without each one's hooks, which cost as much as a small layer
            rows = layer.forward(rows)
        return rows


def _layers(
    inputs: int, outputs: int, settings: RlSettings, layer_norm: bool = False
) -> nn.Sequential:
    layers = _Layers()
    for before, after in pairwise([inputs, *settings.hidden]):
        layers.extend([nn.Linear(before, after)] + [nn.LayerNorm(after)] * layer_norm)
        layers.append(nn.Tanh() if settings.activation == "tanh" else nn.ReLU(inplace=True))
    return layers.append(nn.Linear(settings.hidden[-1], outputs))


def _orthogonal(network: nn.Module, last_gain: float) -> None:
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else 2**0.5)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)


class Scores(Model):
    """A number for each action, or for each of its dimensions."""

    def __init__(self, shape: Shape, settings: RlSettings, layer_norm: bool = False) -> None:
        super().__init__()
        self.encoder, size = _encoder(shape, settings, layer_norm)
        self.layers = _layers(size, shape.actions, settings, layer_norm)

    def forward(self, obs: Tensor) -> Any:
        return self.layers(self.encoder(obs))


class Probabilities(Scores):
    def forward(self, obs: Tensor) -> Any:
        return super().forward(obs).softmax(dim=-1)


class PolicyAndValue(Model):
    """The two share the encoder only."""

    def __init__(self, shape: Shape, settings: RlSettings) -> None:
        super().__init__()
        self.encoder, size = _encoder(shape, settings)
        self.actor, self.critic = _layers(size, shape.actions, settings), _layers(size, 1, settings)
        self.log_std = nn.Parameter(torch.zeros(shape.actions)) if shape.continuous else None
        _orthogonal(self.encoder, 2**0.5)
        _orthogonal(self.actor, 0.01)
        _orthogonal(self.critic, 1)

    def policy(self, obs: Tensor) -> Any:
        return self._policy(self.encoder(obs))

    def value(self, obs: Tensor) -> Any:
        return self.critic(self.encoder(obs))[:, 0]

    def policy_and_value(self, obs: Tensor) -> tuple[Any, Tensor]:
        features = self.encoder(obs)
        return self._policy(features), self.critic(features)[:, 0]

    def _policy(self, features: Tensor) -> Any:
        output = self.actor(features)
        return output if self.log_std is None else (output, self.log_std.exp())


class ActorAndCritics(Model):
    """The critics share an encoder, and the actor has its own."""

    def __init__(self, shape: Shape, settings: RlSettings, critics: int, gaussian: bool) -> None:
        super().__init__()
        encoder, size = _encoder(shape, settings)
        self.actor = nn.Sequential(encoder, _layers(size, shape.actions * (1 + gaussian), settings))
        self.encoder, _ = _encoder(shape, settings)
        self.critics = nn.ModuleList(
            _layers(size + shape.actions, 1, settings) for _ in range(critics)
        )
        self._gaussian = gaussian

    def policy(self, obs: Tensor) -> Any:
        if not self._gaussian:
            return self.actor(obs).tanh()
        mean, log_std = self.actor(obs).chunk(2, dim=-1)
        return mean, log_std.clamp(*_LOG_STD_RANGE)

    def value(self, obs: Tensor, action: Tensor) -> Any:
        inputs = torch.cat([self.encoder(obs), action], dim=1)
        values = [critic(inputs) for critic in self.critics]
        return values if len(values) > 1 else values[0]

    def Q1(self, obs: Tensor, action: Tensor) -> Any:
        return self.critics[0](torch.cat([self.encoder(obs), action], dim=1))

    def get_actor_params(self) -> Iterator[nn.Parameter]:
        return self.actor.parameters()

    def get_critic_params(self) -> list[nn.Parameter]:
        return [*self.encoder.parameters(), *self.critics.parameters()]
