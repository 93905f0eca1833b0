"""An environment for the real `openenv` package: `python openenv_counter.py PORT`."""

import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app


class Add(Action):
    amount: int


class Total(Observation):
    total: int
    target: int


class Counter(Environment):
    def __init__(self):
        super().__init__()
        self._total = self._target = 0

    def reset(self, seed=None, episode_id=None, target=0, **others):
        self._total, self._target = 0, target
        return Total(total=0, target=target)

    def step(self, action, timeout_s=None, **others):
        self._total += action.amount
        reward, done = float(self._total == self._target), self._total >= self._target
        return Total(total=self._total, target=self._target, reward=reward, done=done)

    @property
    def state(self):
        return State(step_count=self._total)


if __name__ == "__main__":
    uvicorn.run(create_app(Counter, Add, Total), host="127.0.0.1", port=int(sys.argv[1]))
