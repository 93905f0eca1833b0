"""Agents that learn from each segment as it comes: A2C, GA3C, IMPALA, PPO and PQN."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl import algorithms
from parl.algorithms.distributions import distribution
from parl.algorithms.returns import Trajectories, advantages
from parl.classic.agent import Greedy, RlAgent, to_array
from parl.classic.envs import Array
from parl.classic.networks import Moments, PolicyAndValue, Scores
from parl.classic.segments import Segment
from parl.core.training_state import prefixed, within


class _OnPolicy(RlAgent):
    @torch.inference_mode()
    def sample(self, obs: Array, steps: int) -> tuple[Array, Array]:
        policy = distribution(self.alg.model.policy(self._tensor(obs)), self.shape.continuous)
        return to_array(actions := policy.sample()), to_array(policy.logprob(actions))

    def _trajectories(self, segment: Segment, value: Callable[[Array], Tensor]) -> Trajectories:
        obs = segment.obs
        values = value(obs.reshape(-1, *self.shape.obs)).view(obs.shape[:2])
        next_values = values[1:].clone()
        if segment.cut_obs:
            places = tuple(map(list, zip(*segment.cut_obs, strict=True)))
            next_values[places] = value(np.array(list(segment.cut_obs.values())))
        ends = self._tensor(segment.terminated), self._tensor(segment.truncated)
        return Trajectories(self._tensor(segment.reward), values[:-1], next_values, *ends)

    def _rows(self, segment: Segment, *more: Tensor) -> list[Tensor]:
        columns = self._tensor(segment.obs[:-1]), self._tensor(segment.action), *more
        return [column.flatten(0, 1) for column in columns]

    def _minibatches(self, columns: list[Tensor]) -> Iterator[list[Tensor]]:
        size, rows = self.settings.batch_size, len(columns[0])
        for _ in range(self.settings.epochs):
            if rows <= size:
                yield columns
            else:
                yield from ([c[part] for c in columns] for part in torch.randperm(rows).split(size))


class ActorCriticAgent(_OnPolicy):
    def _new_algorithm(self) -> Any:
        settings = self.settings
        config = {"vf_loss_coeff": 0.5, "learning_rate": settings.lr, "gamma": settings.gamma}
        model = PolicyAndValue(self.shape, settings).to(self.device)
        return getattr(algorithms, self.name)(model, config)

    def learn(self, segment: Segment, steps: int) -> float:
        run = self._trajectories(segment, self.alg.value)
        if self.name == "IMPALA":
            acted = map(self._tensor, (segment.obs[:-1], segment.action, segment.logprob))
            batch = [*acted, run.rewards, run.next_values, run.terminated, run.truncated]
        else:
            gains = advantages(run, self.settings.gamma, self.settings.lam)
            batch = self._rows(segment, gains, gains + run.values)
        total, *_ = self.alg.learn(*batch, self._annealed_lr(steps), -self.settings.entropy)
        return float(total) / segment.steps


class PpoAgent(_OnPolicy):
    def _new_algorithm(self) -> Any:
        settings = self.settings
        self._return_moments = Moments(1)
        self._running_returns: Any = 0.0
        return algorithms.PPO(
            PolicyAndValue(self.shape, settings).to(self.device),
            clip_param=settings.clip,
            value_loss_coef=1.0,  # the loss has a factor of ½ already
            entropy_coef=settings.entropy,
            initial_lr=settings.lr,
            use_clipped_value_loss=False,
            continuous_action=self.shape.continuous,
        )

    def learn(self, segment: Segment, steps: int) -> float:
        run, settings = self._trajectories(segment, self.alg.value), self.settings
        if settings.normalize:
            run = run._replace(rewards=run.rewards / self._spread_of_returns(segment))
        gains = advantages(run, settings.gamma, settings.lam)
        rows = self._rows(
            segment, run.values, gains + run.values, self._tensor(segment.logprob), gains
        )
        for batch in self._minibatches(rows):
            value_loss, action_loss, _ = self.alg.learn(*batch, lr=self._annealed_lr(steps))
        if isinstance(encoder := self.alg.model.encoder, Moments):
            encoder.update(rows[0])  # only now, or the log-probs above would not be the sampler's
        return float(value_loss + action_loss)

    def state(self) -> dict[str, Tensor]:
        own = self._return_moments.state_dict()
        running = torch.tensor(np.asarray(self._running_returns))
        return super().state() | prefixed("returns", own) | {"running_returns": running}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        super().load_state(state)
        self._return_moments.load_state_dict(within("returns", state))
        # Remote actors begin new episodes, and there may now be more of them.
        running = state["running_returns"].numpy()
        if not self.settings.actors and running.shape == (self.settings.envs,):
            self._running_returns = running

    def _spread_of_returns(self, segment: Segment) -> float:
        sums = []
        for reward, ended in zip(
            segment.reward, segment.terminated | segment.truncated, strict=True
        ):
            sums.append(self.settings.gamma * self._running_returns + reward)
            self._running_returns = sums[-1] * ~ended
        self._return_moments.update(torch.tensor(np.array(sums), dtype=torch.float32).view(-1, 1))
        return float((self._return_moments.variance + 1e-8).sqrt())


class PqnAgent(Greedy, _OnPolicy):
    def _new_algorithm(self) -> Any:
        model = Scores(self.shape, self.settings, layer_norm=True).to(self.device)
        return algorithms.PQN(model, self.settings.lr)

    def learn(self, segment: Segment, steps: int) -> float:
        run = self._trajectories(segment, lambda obs: self.alg.predict(obs).amax(dim=1))
        targets = run.values + advantages(run, self.settings.gamma, self.settings.lam)
        for batch in self._minibatches(self._rows(segment, targets)):
            loss: float = self.alg.learn(*batch, lr=self._annealed_lr(steps))
        return loss
