"""How experience reaches the learner. Each scheme trains for as long as it is iterated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from parl.classic.actor import Actor
from parl.classic.agent import RlAgent
from parl.classic.off_policy import FromMemory
from parl.classic.segments import Moment, Recorder, Segment, play_episodes
from parl.remote.proxy import finished


class Round(NamedTuple):
    steps: int  # so far
    returns: list[float]
    loss: float | None


def rounds(learner: Actor, actors: Sequence[Any], steps: int) -> Iterator[Round]:
    """From `steps` on. `actors` are proxies of remote `Actor`s, whose calls give futures."""
    agent = learner.agent
    if agent.name == "CQL":
        assert isinstance(agent, FromMemory)
        return _offline(agent, steps)
    if agent.name == "PolicyGradient":
        return _by_episodes(learner, steps)
    if agent.name == "ES":
        return _by_evolution(learner, actors, steps)
    return _by_segments(learner, actors, steps)


def _by_segments(learner: Actor, actors: Sequence[Any], steps: int) -> Iterator[Round]:
    agent, tally = learner.agent, _Tally(steps)
    if not actors:
        segments = iter(lambda: learner.collect(tally.steps), None)
    elif agent.name == "GA3C":
        segments = _predicted_here(agent, actors, tally)
    elif agent.name == "IMPALA" or isinstance(agent, FromMemory):
        segments = _as_they_finish(agent, actors, tally)
    else:
        segments = _in_lockstep(agent, actors, tally)
    for segment in segments:
        loss = agent.learn(segment, tally.steps)
        tally.steps += segment.steps
        yield Round(tally.steps, segment.returns, loss)


@dataclass
class _Tally:
    steps: int


def _in_lockstep(agent: RlAgent, actors: Sequence[Any], tally: _Tally) -> Iterator[Segment]:
    while True:
        weights = agent.get_weights()
        running = [actor.collect(tally.steps, weights) for actor in actors]
        yield Segment.side_by_side([future.get() for future in running])


def _as_they_finish(agent: RlAgent, actors: Sequence[Any], tally: _Tally) -> Iterator[Segment]:
    """An actor goes on, with the newest weights, while its last segment is learned from."""
    running = {actor.collect(tally.steps, agent.get_weights()): actor for actor in actors}
    while True:
        for future in finished(running):
            actor = running.pop(future)
            running[actor.collect(tally.steps, agent.get_weights())] = actor
            yield future.get()


def _predicted_here(agent: RlAgent, actors: Sequence[Any], tally: _Tally) -> Iterator[Segment]:
    """GA3C: actors only step. One pass of the learner's model serves all those that wait."""
    starts = [actor.observe() for actor in actors]
    recorders = [Recorder(start.get(), agent.shape.atari) for start in starts]
    waiting, running = list(zip(actors, recorders, strict=True)), {}
    while True:
        sampled = agent.sample(np.concatenate([r.obs for _, r in waiting]), tally.steps)
        shares = (np.split(column, len(waiting)) for column in sampled)
        for (actor, recorder), action, logprob in zip(waiting, *shares, strict=True):
            running[actor.step(action)] = actor, recorder, action, logprob
        for _, recorder in waiting:
            if len(recorder) == agent.settings.horizon:
                yield recorder.take()
        waiting = []
        for future in finished(running):
            actor, recorder, action, logprob = running.pop(future)
            recorder.add(action, logprob, *future.get())
            waiting.append((actor, recorder))


def _by_episodes(learner: Actor, steps: int) -> Iterator[Round]:
    agent = learner.agent
    while True:
        moments: list[Moment] = []
        returns, taken = play_episodes(
            learner.envs, lambda o: agent.sample(o, 0)[0], moments.append
        )
        steps += taken
        yield Round(steps, returns.tolist(), agent.learn(moments))


def _by_evolution(learner: Actor, actors: Sequence[Any], steps: int) -> Iterator[Round]:
    agent = learner.agent
    while True:
        seeds = np.random.randint(2**62, size=agent.settings.pairs, dtype=np.int64)
        if actors:
            weights, shares = agent.get_weights(), np.array_split(seeds, len(actors))
            running = [
                a.try_noise(s.tolist(), weights) for a, s in zip(actors, shares, strict=True)
            ]
            trials = [future.get() for future in running]
        else:
            trials = [learner.try_noise(seeds.tolist())]
        returns = np.concatenate([part for part, _ in trials])
        agent.alg.learn(seeds.tolist(), returns)
        steps += sum(taken for _, taken in trials)
        yield Round(steps, returns.ravel().tolist(), None)


def _offline(agent: FromMemory, steps: int) -> Iterator[Round]:
    """A step is an update."""
    while True:
        steps += 1
        yield Round(steps, [], agent.update())
