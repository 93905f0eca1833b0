"""An agent with its environments. The learner has one, and each remote actor has another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from parl.classic.agent import RlAgent
from parl.classic.envs import Array, Envs, Shape, Step
from parl.classic.episodic import EvolutionAgent, ReinforceAgent
from parl.classic.off_policy import ControlAgent, DqnAgent
from parl.classic.on_policy import ActorCriticAgent, PpoAgent, PqnAgent
from parl.classic.segments import Recorder, Segment, play_episodes
from parl.classic.settings import CONTINUOUS_ONLY, RlSettings
from parl.core import Weights
from parl.core.training_state import prefixed, within

_AGENTS: dict[str, type[RlAgent]] = {
    "PolicyGradient": ReinforceAgent,
    "ES": EvolutionAgent,
    "PPO": PpoAgent,
    "PQN": PqnAgent,
    **dict.fromkeys(("A2C", "GA3C", "IMPALA"), ActorCriticAgent),
    **dict.fromkeys(("DQN", "DDQN"), DqnAgent),
    **dict.fromkeys(CONTINUOUS_ONLY, ControlAgent),
}


@dataclass(frozen=True)
class Job:
    algorithm: str
    env_id: str
    shape: Shape
    settings: RlSettings

    def seed_for(self, *purpose: int) -> int:
        """Far apart, since environments take consecutive ones, and within EnvPool's 31 bits."""
        return int(np.random.SeedSequence([self.settings.seed, *purpose]).generate_state(1)[0]) >> 2

    def new_envs(self, count: int, seed: int) -> Envs:
        return Envs(self.env_id, count, seed, self.settings.envpool)

    def for_an_actor(self) -> "Job":
        changes = {"device": "cpu", "threads": 1}
        return replace(self, settings=self.settings.model_copy(update=changes))


class Actor:
    def __init__(self, job: Job, number: int = 0, steps: int = 0) -> None:
        """The learner is number 0. One that joins a run after some `steps` has other seeds."""
        self.job, self._seed = job, job.seed_for(0, number, *[steps] * bool(steps))
        if job.settings.threads:
            torch.set_num_threads(job.settings.threads)
        torch.manual_seed(self._seed)
        np.random.seed(self._seed)
        self.agent = _AGENTS[job.algorithm](job.algorithm, job.shape, job.settings)

    @cached_property
    def envs(self) -> Envs:
        return self.job.new_envs(self.job.settings.envs, self._seed)

    @cached_property
    def _recorder(self) -> Recorder:
        return Recorder(self.envs.obs, self.job.shape.atari)

    def state(self) -> dict[str, Tensor]:
        """With the agent's weights and memory, this is all that the run goes on from."""
        _, words, *rest = np.random.get_state()
        random = {"torch": torch.get_rng_state(), "numpy": torch.tensor(np.int64(words))}
        random["numpy_rest"] = torch.tensor(rest, dtype=torch.float64)
        own = self.envs.history() if "envs" in vars(self) else {}
        own |= {"totals": self._recorder.totals} if own else {}
        envs = {name: torch.tensor(array) for name, array in own.items()}
        return (
            prefixed("agent", self.agent.state())
            | prefixed("envs", envs)
            | prefixed("random", random)
        )

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.agent.load_state(within("agent", state))
        history = {name: tensor.numpy() for name, tensor in within("envs", state).items()}
        if history and not self.job.settings.envpool:
            self.envs.replay(history)
            self._recorder.totals = history["totals"]
        random = within("random", state)
        torch.set_rng_state(random["torch"])
        place, has_spare, spare = random["numpy_rest"].tolist()
        np.random.set_state(
            (
                "MT19937",
                random["numpy"].numpy().astype(np.uint32),
                int(place),
                int(has_spare),
                spare,
            )
        )

    def collect(self, steps: int, weights: Weights | None = None) -> Segment:
        """`steps` is how far the whole run has come."""
        if weights:
            self.agent.set_weights(weights)
        recorder, envs = self._recorder, self.envs
        for _ in range(self.job.settings.horizon):
            action, logprob = self.agent.sample(envs.obs, steps)
            recorder.add(action, logprob, envs.step(action), envs.obs)
        return recorder.take()

    def observe(self) -> Array:
        return self.envs.obs

    def step(self, actions: Array) -> tuple[Step, Array]:
        return self.envs.step(actions), self.envs.obs

    def try_noise(self, seeds: Sequence[int], weights: Weights | None = None) -> tuple[Array, int]:
        """An episode's return for each seed and sign, and the steps that all took."""
        if weights:
            self.agent.set_weights(weights)
        returns, steps = np.zeros((len(seeds), 2)), 0
        for row, seed in enumerate(seeds):
            for column, sign in enumerate((1, -1)):
                with self.agent.alg.perturbed(seed, sign):
                    (returns[row, column],), length = play_episodes(self.envs, self.agent.predict)
                steps += length
        return returns, steps
