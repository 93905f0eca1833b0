"""A run of `parl rl`: planning it, training, evaluating, and what it leaves in its folder."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from pickle import UnpicklingError
from statistics import fmean
from typing import Any

from parl.device import choose_device
from parl.errors import ParlError
from parl.remote import client, remote_class
from parl.rl import settings as rl_settings
from parl.rl.actor import Actor, Job
from parl.rl.agent import RlAgent, sometimes_random
from parl.rl.curve import learning_curve
from parl.rl.envs import Array, Envs
from parl.rl.off_policy import FromMemory
from parl.rl.schemes import Round, rounds
from parl.rl.segments import play_episodes
from parl.runs.folder import RunFolder

Line = dict[str, float]
# A greedy player that has lost a ball may never ask for the next.
_ATARI_EPSILON = 0.05
_PROGRESS_SECONDS = 0.25


def plan_job(algorithm: str, env_id: str, changes: Mapping[str, Any]) -> Job:
    envpool = rl_settings.choose_settings(algorithm, changes).envpool
    with closing(Envs(env_id, 1, 0, envpool)) as trial:
        shape = trial.shape
    unfit = rl_settings.DISCRETE_ONLY if shape.continuous else rl_settings.CONTINUOUS_ONLY
    if algorithm in unfit:
        kind = "continuous" if shape.continuous else "discrete"
        fit = ", ".join(name for name in rl_settings.ALGORITHMS if name not in unfit)
        raise ParlError(f"{env_id} has {kind} actions, which {algorithm} cannot learn; use {fit}")
    settings = rl_settings.choose_settings(algorithm, changes, shape.continuous, shape.images)
    found = {"device": str(choose_device(settings.device, "device")), "envpool": trial.on_envpool}
    return Job(algorithm, env_id, shape, settings.model_copy(update=found))


def train(
    job: Job,
    out: Path,
    cluster: str = "",
    observe: Callable[[str, int, int, Mapping[str, float]], None] = lambda *_: None,
) -> list[Line]:
    """Returns the lines of metrics, one for each evaluation."""
    folder, settings = RunFolder(out), job.settings
    if folder.exists:
        raise ParlError(
            f"{out} already holds a run; choose another --out. To go on from its model, add "
            f"--set weights={out / 'model.pt'}"
        )
    folder.check_usable("rl", resume=False)
    learner = Actor(job)
    if settings.weights:
        _restore(learner.agent, settings.weights)
    lines: list[Line] = []
    with ExitStack() as stack:
        actors = stack.enter_context(_remote_actors(job, cluster))
        training = rounds(learner, actors) if settings.steps else iter([Round(0, [], None)])
        stack.enter_context(folder.claim("rl", False, {}))
        named = {"algorithm": job.algorithm, "env_id": job.env_id}
        folder.write_config(named | settings.model_dump(exclude_unset=True))
        stack.callback(_leave_results, learner, lines, out)
        for line in _evaluations(learner, training, lines, observe):
            if all(line["eval_return"] >= earlier["eval_return"] for earlier in lines):
                learner.agent.save(out / "model.pt")
            folder.append_metrics(line)
            lines.append(line)
    return lines


def evaluate(job: Job, agent: RlAgent, episodes: int, draw: int = 0) -> Array:
    """The returns of the best actions. A `draw` always has the same starts."""

    def act(obs: Array) -> Array:
        actions = agent.predict(obs)
        return sometimes_random(actions, job.shape, _ATARI_EPSILON) if job.shape.atari else actions

    with closing(job.new_envs(episodes, job.seed_for(1, draw))) as envs:
        return play_episodes(envs, act)[0]


def _evaluations(
    learner: Actor, training: Iterator[Round], earlier: list[Line], observe: Callable[..., None]
) -> Iterator[Line]:
    settings, returns = learner.job.settings, []
    started = shown = time.monotonic()
    for steps, ended, loss in training:
        if loss is not None and not math.isfinite(loss):
            raise ParlError(f"the loss is {loss} at step {steps}; try a lower lr")
        returns += ended
        line = earlier[-1] if earlier else {"step": 0}
        is_due = steps // settings.eval_every > line["step"] // settings.eval_every
        if is_due or steps >= settings.steps:
            if not all(weight.isfinite().all() for weight in learner.agent.alg.model.parameters()):
                raise ParlError(f"the weights are not finite at step {steps}; try a lower lr")
            mean = evaluate(learner.job, learner.agent, settings.eval_episodes).mean()
            line = {
                "step": steps,
                "seconds": time.monotonic() - started,
                "eval_return": float(mean),
            }
            line |= {"train_return": fmean(returns)} if returns else {}
            line |= {} if loss is None else {"loss": loss}
            returns = []
            yield line
        is_last = steps >= settings.steps or line.get("eval_return", -math.inf) >= settings.target
        if is_due or is_last or time.monotonic() > shown + _PROGRESS_SECONDS:
            shown = time.monotonic()
            observe("steps", min(steps, settings.steps), settings.steps, line)
        if is_last:
            return


@contextmanager
def _remote_actors(job: Job, cluster: str) -> Iterator[list[Any]]:
    count = job.settings.actors if job.settings.steps else 0
    with ExitStack() as stack:
        if count:
            stack.enter_context(client.connected(cluster, max(count, os.cpu_count() or 1)))
        actors = []
        for number in range(1, count + 1):
            actors.append(remote_class(wait=False)(Actor)(job.for_an_actor(), number))
            stack.callback(actors[-1].destroy)
        yield actors


def _leave_results(learner: Actor, lines: list[Line], out: Path) -> None:
    """Also after Ctrl-C."""
    job, agent = learner.job, learner.agent
    if lines:
        (out / "curve.png").write_bytes(learning_curve(f"{job.algorithm} on {job.env_id}", lines))
    if job.settings.save_memory and isinstance(agent, FromMemory):
        agent.memory.save(out / "memory.npz")


def _restore(agent: RlAgent, path: str) -> None:
    try:
        agent.restore(path)
    except (RuntimeError, UnpicklingError, EOFError, TypeError, KeyError):
        raise ParlError(
            f"{path} is not a model.pt of this algorithm, environment and `hidden`"
        ) from None
    if hasattr(agent.alg, "target_model"):
        agent.alg.model.sync_weights_to(agent.alg.target_model)
