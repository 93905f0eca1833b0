"""A run of `parl rl`: planning it, training, evaluating, and what it leaves in its folder."""

import json
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.classic import checkpoints
from parl.classic import settings as rl_settings
from parl.classic.actor import Actor, Job
from parl.classic.checkpoints import Line
from parl.classic.curve import draw_curve
from parl.classic.envs import Envs
from parl.classic.off_policy import FromMemory, Memory
from parl.classic.playing import evaluate, load_weights
from parl.classic.schemes import Round, rounds
from parl.classic.settings import RlSettings
from parl.device import choose_device
from parl.errors import ParlError
from parl.files import atomic
from parl.remote import client, remote_class
from parl.runs import migrations
from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder
from parl.runs.settings import check_resumable, read_toml

COMMAND, MODEL = "rl", "model.pt"
_KEPT_CHECKPOINTS = 2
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


def saved_job(folder: RunFolder, changes: Mapping[str, Any]) -> Job:
    if (command := folder.manifest().get("command")) != COMMAND:
        raise ParlError(f"{folder.path} was made by `parl {command}`, not `parl {COMMAND}`")
    saved = read_toml(folder.config)
    try:
        return plan_job(saved.pop("algorithm"), saved.pop("env_id"), saved | dict(changes))
    except (KeyError, ParlError) as error:
        raise ParlError(f"{folder.config}: {error}") from None


def resumed_job(algorithm: str, env_id: str, changes: Mapping[str, Any], out: Path) -> Job:
    """A run keeps the settings that it was started with. It may also not have been started."""
    folder = RunFolder(out)
    folder.check_usable(COMMAND, resume=True)
    if not folder.config.exists():
        return plan_job(algorithm, env_id, changes)
    migrations.check_has_checkpoints(folder, out / MODEL)
    placed = {key: value for key, value in changes.items() if key == "device"}
    before, job = saved_job(folder, placed), saved_job(folder, changes)
    if (job.algorithm, job.env_id) != (algorithm, env_id):
        raise ParlError(f"{out} holds a run of {job.algorithm} on {job.env_id}")
    check_resumable(out, before.settings, job.settings, "--set")
    return job


def train(
    job: Job,
    out: Path,
    cluster: str = "",
    observe: Callable[[str, int, int, Mapping[str, float]], None] = lambda *_: None,
    resume: bool = False,
) -> list[Line]:
    """Returns the lines of metrics, one for each evaluation."""
    folder, settings = RunFolder(out), job.settings
    folder.check_usable(COMMAND, resume)
    # A fault in the weights, the data or the cluster shows before there is a folder.
    learner = _new_learner(job, done := folder.checkpoints.progress().step)
    with _remote_actors(job, cluster, done) as actors, folder.claim(COMMAND, resume, {}):
        lines = _pick_up(learner, folder)
        named = {"algorithm": job.algorithm, "env_id": job.env_id}
        folder.write_config(named | settings.model_dump(exclude_unset=True))
        try:
            if not (lines and _is_over(lines[-1], settings)):
                _learn(learner, actors, folder, lines, observe)
        finally:
            _leave_results(learner, lines, out)
    return lines


def _new_learner(job: Job, steps: int) -> Actor:
    learner = Actor(job, steps=steps)
    if job.settings.weights and not steps:
        load_weights(learner.agent, job.settings.weights)
    if job.algorithm == "CQL" and job.settings.steps:
        assert isinstance(learner.agent, FromMemory)
        learner.agent.memory = Memory.logged(job.settings.data, job.shape)
    return learner


def _pick_up(learner: Actor, folder: RunFolder) -> list[Line]:
    """Go back to the last checkpoint, or to the start."""
    has_one = folder.checkpoints.steps()
    lines = checkpoints.load(learner, folder.checkpoints.find("last")) if has_one else []
    folder.checkpoints.tidy(_KEPT_CHECKPOINTS)
    if folder.metrics.exists():
        atomic.write_text(folder.metrics, "".join(json.dumps(line) + "\n" for line in lines))
    return lines


def _learn(
    learner: Actor,
    actors: list[Any],
    folder: RunFolder,
    lines: list[Line],
    observe: Callable[..., None],
) -> None:
    settings, agent, saved = learner.job.settings, learner.agent, time.monotonic()
    done = int(lines[-1]["step"]) if lines else 0
    # Given weights compete for the best, so they are evaluated before they change.
    start = [Round(0, [], None)] if not settings.steps or (settings.weights and not lines) else []
    training = chain(start, rounds(learner, actors, done) if settings.steps else ())
    for line in _evaluations(learner, training, lines, observe):
        if all(line["eval_return"] >= earlier["eval_return"] for earlier in lines):
            with atomic.writing(folder.path / MODEL):
                agent.save(folder.path / MODEL, agent.alg.model)
        folder.append_metrics(line)
        lines.append(line)
        is_due = time.monotonic() - saved >= settings.checkpoint_seconds
        if line["step"] and (is_due or _is_over(line, settings)):
            write = partial(checkpoints.save, learner, lines)
            folder.checkpoints.save(Progress(int(line["step"])), write, _KEPT_CHECKPOINTS)
            saved = time.monotonic()


def _is_over(line: Line, settings: RlSettings) -> bool:
    return line["step"] >= settings.steps or line["eval_return"] >= settings.target


def _evaluations(
    learner: Actor, training: Iterator[Round], earlier: list[Line], observe: Callable[..., None]
) -> Iterator[Line]:
    settings, returns = learner.job.settings, []
    shown = time.monotonic()
    started = shown - (earlier[-1]["seconds"] if earlier else 0.0)
    for steps, ended, loss in training:
        if loss is not None and not math.isfinite(loss):
            raise ParlError(f"the loss is {loss} at step {steps}; try a lower lr")
        returns += ended
        line = earlier[-1] if earlier else {"step": 0}
        is_due = not steps or steps // settings.eval_every > line["step"] // settings.eval_every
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
def _remote_actors(job: Job, cluster: str, steps: int) -> Iterator[list[Any]]:
    count = job.settings.actors if job.settings.steps > steps else 0
    with ExitStack() as stack:
        if count:
            stack.enter_context(client.connected(cluster, max(count, os.cpu_count() or 1)))
        actors = []
        for number in range(1, count + 1):
            actors.append(remote_class(wait=False)(Actor)(job.for_an_actor(), number, steps))
            stack.callback(actors[-1].destroy)
        yield actors


def _leave_results(learner: Actor, lines: list[Line], out: Path) -> None:
    """Also after Ctrl-C."""
    job, agent = learner.job, learner.agent
    if lines:
        with atomic.writing(out / "curve.png"), atomic.new_file(out / "curve.png") as file:
            draw_curve(file, f"{job.algorithm} on {job.env_id}", lines)
    if agent.settings.save_memory and isinstance(agent, FromMemory):
        agent.memory.save(out / "memory.npz")
