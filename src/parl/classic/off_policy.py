"""Agents that learn from a memory: DQN, DDQN, DDPG, TD3, SAC, and CQL from a logged one."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl import algorithms
from parl.algorithms.distributions import Gaussian
from parl.classic.agent import Greedy, RlAgent, no_logprobs, to_array
from parl.classic.envs import Array, Shape
from parl.classic.networks import ActorAndCritics, Scores
from parl.classic.segments import Segment
from parl.errors import ParlError, UsageError
from parl.utils.replay_memory import FIELDS, ReplayMemory, read_transitions


class Memory(ReplayMemory):
    def __init__(self, size: int, shape: Shape) -> None:
        super().__init__(size, 0, shape.actions * shape.continuous)
        dtype = np.uint8 if shape.images else np.float32
        self.obs, self.next_obs = (np.zeros((size, *shape.obs), dtype) for _ in range(2))

    def add(self, segment: Segment) -> None:
        """A truncated step is not terminal, so its value is bootstrapped."""
        columns = segment.obs[:-1], segment.action, segment.reward, segment.next_obs()
        self._extend(*(c.reshape(-1, *c.shape[2:]) for c in (*columns, segment.terminated)))

    def turn_to(self, added: int) -> None:
        """Put loaded rows back in the places that they had, so that the same ones are drawn."""
        if len(self) == self.max_size:
            for name in FIELDS:
                setattr(self, name, np.roll(getattr(self, name), added, axis=0))
            self.added = added

    @classmethod
    def logged(cls, path: str, shape: Shape) -> "Memory":
        if not path:
            raise ParlError("CQL learns from logged transitions: give --set data=FILE.npz")
        try:
            columns = read_transitions(path)
            if not len(columns[0]):
                raise UsageError("it has no transitions")
            memory = cls(len(columns[0]), shape)
            memory._extend(*columns)
            if np.abs(memory.action).max() > 1 + 1e-4:
                raise UsageError("its actions must be scaled to [-1, 1]")
        except UsageError as error:
            raise ParlError(f"cannot learn from {path}: {error}") from None
        return memory


class FromMemory(RlAgent):
    _updates = 0

    @cached_property
    def memory(self) -> Memory:
        return Memory(min(self.settings.memory, max(self.settings.steps, 1)), self.shape)

    def learn(self, segment: Segment, steps: int) -> float | None:
        self.memory.add(segment)
        loss, settings = None, self.settings
        while (
            self._updates + 1
            <= (steps + segment.steps - settings.warm_up) * settings.updates_per_step
        ):
            loss = self.update()
        return loss

    def state(self) -> dict[str, Tensor]:
        counts = {"updates": self._updates, "transitions": self.memory.added}
        return super().state() | {name: torch.tensor(count) for name, count in counts.items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """After its memory has been loaded."""
        super().load_state(state)
        self._updates = int(state["updates"])
        if not self.settings.data:
            self.memory.turn_to(int(state["transitions"]))

    def update(self) -> float:
        """The loss of the values."""
        self._updates += 1
        losses = self.alg.learn(*self.memory.sample_batch(self.settings.batch_size))
        return float(losses[0] if isinstance(losses, tuple) else losses)


class DqnAgent(Greedy, FromMemory):
    def _new_algorithm(self) -> Any:
        model = Scores(self.shape, self.settings).to(self.device)
        return getattr(algorithms, self.name)(model, self.settings.gamma, self.settings.lr)

    def update(self) -> float:
        if self._updates % self.settings.sync_every == 0:
            self.alg.sync_target()
        return super().update()


class ControlAgent(FromMemory):
    def _new_algorithm(self) -> Any:
        name, settings = self.name, self.settings
        critics, gaussian = 1 if name == "DDPG" else 2, name in ("SAC", "CQL")
        model = ActorAndCritics(self.shape, settings, critics, gaussian).to(self.device)
        own: dict[str, Any] = {
            "SAC": {"alpha": settings.alpha},
            "CQL": {"policy_eval_start": settings.imitate, "min_q_weight": settings.conservatism},
        }
        rates = {"actor_lr": settings.lr, "critic_lr": settings.lr}
        algorithm = getattr(algorithms, name)
        return algorithm(model, settings.gamma, settings.tau, **rates, **own.get(name, {}))

    @torch.inference_mode()
    def sample(self, obs: Array, steps: int) -> tuple[Array, Array]:
        size = len(obs), self.shape.actions
        if steps < self.settings.warm_up:
            actions = np.random.uniform(-1, 1, size)
        elif self.name == "SAC":
            actions = to_array(Gaussian(*self.alg.model.policy(self._tensor(obs))).sample().tanh())
        else:
            actions = self.predict(obs) + np.random.normal(0, self.settings.noise, size)
        return actions.clip(-1, 1).astype(np.float32), no_logprobs(obs)
