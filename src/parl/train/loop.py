"""The training loop. An update depends only on the seed, its number and the checkpointed state."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import repeat
from random import Random
from statistics import fmean

from parl.config.agents import AgentSettings
from parl.config.context import TrainingRun
from parl.config.settings import Settings
from parl.report.page import write_report
from parl.rollout.engine_pool import EngineFactory, EnginePool, local_factory, shares_server
from parl.rollout.metrics import episode_metrics
from parl.rollout.observer import Observer
from parl.rollout.reward_terms import rewarder_of
from parl.rollout.runner import warn_of_unscored
from parl.rollout.sampling import LocalSampler, RolloutBatch, runners_by_update
from parl.rollout.traces import set_validation_rewards, trace_lines
from parl.runs.folder import RunFolder
from parl.spending.ledger import Ledger
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.tasks.splits import in_epochs, of_kinds
from parl.train.algorithm import Setup
from parl.train.cluster.launch import on_cluster
from parl.train.learners import ClippedPolicyGradient
from parl.train.resuming import pick_up
from parl.train.tracking import Trackers
from parl.train.trainer import Trainer, algorithm_of

_WARM_UP_UPDATES = 3
_log = logging.getLogger("parl")
_ALL_TIED = (
    "update 1 taught nothing, because the episodes of each task had equal rewards (%.2f on "
    "average); if the model never gets a task right, begin with a warm start or easier tasks"
)
_NOTHING_LEARNED = "every group was tied, so RL learned nothing, and `best` in %s is the start"
_WORSE = (
    "RL did not improve validation, so `best` in %s is the model from before it, step-000000; "
    "`last` has the trained one"
)


def reinforce(run: TrainingRun, family: TaskFamily, observe: Observer) -> None:
    family = of_kinds(family, run.settings.train.kinds, "train.kinds")
    with (
        closing(Trackers(run)) as trackers,
        EnginePool.of(run) as engines,
        _trainer(run, family, engines) as trainer,
    ):
        _run_updates(trainer, family, run, observe, trackers)
    write_report([run.out.path], run.out.report)


def _run_updates(
    trainer: Trainer, family: TaskFamily, run: TrainingRun, observe: Observer, trackers: Trackers
) -> None:
    settings, schedule, folder = run.settings, run.settings.train, run.out
    algorithm = trainer.algorithm
    progress = pick_up(folder, trainer.load_checkpoint, schedule.keep_checkpoints)
    observe("training", progress.step, schedule.updates, {})
    if not folder.checkpoints.steps():
        metrics = _validate(trainer, settings, family, folder, 0)
        progress = progress.after(0, metrics["validation/reward"], metrics["validation/score"])
        progress = progress if schedule.updates else replace(progress, best_step=0)
        folder.checkpoints.save(progress, trainer.save_checkpoint, schedule.keep_checkpoints)
        observe("training", 0, schedule.updates, metrics)

    has_learned = any(line.get("groups_with_signal") for line in folder.read_metrics())
    under_way: deque[RolloutBatch] = deque()
    for step in range(progress.step + 1, schedule.updates + 1):
        started = time.monotonic()
        if algorithm.forgets_best(step):
            progress = replace(progress, best_value=None)
        furthest = min(step + settings.cluster.staleness, schedule.updates)
        for update in range(step + len(under_way), furthest + 1):
            tasks = _draw_tasks(settings, family, update)
            seed = derive_seed(settings.seed, "episodes", update)
            under_way.append(trainer.start_sampling(tasks, seed, update))
        batch = under_way.popleft()

        done = (step - 1) / schedule.updates
        rate = min(step / _WARM_UP_UPDATES, 1.0) * (1 - done)
        algorithm.learner_at(step).scale_learning_rate(rate)
        annealed = (step - 1) / max(schedule.updates - 1, 1)
        metrics = trainer.learn_streaming(batch.completed(), annealed, step)
        groups = batch.groups()
        episodes = [episode for group in groups for episode in group]
        metrics |= episode_metrics(episodes) | algorithm.after_update(groups)
        metrics["learning_rate"] = rate * schedule.learning_rate
        metrics["seconds"] = time.monotonic() - started
        warn_of_unscored(episodes, f"update {step}")
        has_learned = has_learned or bool(metrics["groups_with_signal"])
        if step == 1 and not has_learned:
            _log.warning(_ALL_TIED, metrics["reward"])

        is_last = step == schedule.updates
        if step % schedule.validate_every == 0 or is_last:
            folder.write_trace(step, "train", trace_lines(groups[0], repeat(groups[0].task)))
            metrics |= _validate(trainer, settings, family, folder, step)
        score = metrics.get("validation/score", 0.0)
        if "validation/reward" not in metrics:
            progress = progress.after(step)
        elif has_learned and algorithm.improves(score, progress.start_score or 0.0):
            progress = progress.after(step, metrics["validation/reward"], score)
        else:
            progress = replace(progress, step=step, best_step=progress.best_step or 0)
        if settings.has_prices:
            metrics["spent"] = Ledger(path=run.spending).spent
        folder.append_metrics({"step": step} | metrics)
        # The cap may stop the next update, and this one has been paid for.
        is_due = step % schedule.checkpoint_every == 0 or settings.spending.cap
        if is_due or is_last or progress.best_step == step:
            folder.checkpoints.save(progress, trainer.save_checkpoint, schedule.keep_checkpoints)
        observe("training", step, schedule.updates, metrics)
        trackers.record(step, metrics)
    if progress.best_step == 0 and schedule.updates:
        _log.warning(_WORSE if has_learned else _NOTHING_LEARNED, folder.path)


def _draw_tasks(settings: Settings, family: TaskFamily, step: int) -> list[Task]:
    count, pool = settings.train.tasks, settings.train.task_pool
    numbers = range((step - 1) * count, step * count)
    if sets := family.task_sets:
        if pool:
            sets = [in_epochs(sets, derive_seed(settings.seed, "pool"), range(pool))]
        return in_epochs(sets, settings.seed, numbers)
    if pool:  # the same tasks, in a new order each epoch
        places = [divmod(number, pool) for number in numbers]
        orders = {
            epoch: Random(derive_seed(settings.seed, "epoch", epoch)).sample(range(pool), pool)
            for epoch in {epoch for epoch, _ in places}
        }
        seeds = [derive_seed(settings.seed, "pool", orders[epoch][at]) for epoch, at in places]
        return [family.training_task(Random(seed), 1.0) for seed in seeds]
    rng = Random(derive_seed(settings.seed, "tasks", step))
    return [family.training_task(rng, (step - 1) / settings.train.updates) for _ in range(count)]


@contextmanager
def _trainer(run: TrainingRun, family: TaskFamily, engines: EnginePool) -> Iterator[Trainer]:
    settings, new_algorithm = run.settings, algorithm_of(run.settings, run.given)
    rewarder = rewarder_of(settings.reward, family, run.given)
    if settings.cluster.workers:
        with on_cluster(run, engines) as (learners, workers):
            algorithm = new_algorithm(Setup(settings, family, rewarder, learners, engines))
            yield Trainer(algorithm, workers)
        return
    learner = ClippedPolicyGradient.of_run(settings, engines)
    algorithm = new_algorithm(Setup(settings, family, rewarder, learner, engines))

    def subagents(agent: AgentSettings) -> EngineFactory:
        if model := algorithm.subagent_model():
            return local_factory(model, settings)
        if shares_server(agent, settings):
            return engines.base_on_server(agent, learner.model.codec, learner.model.context_length)
        return engines.frozen(agent, settings.subagent.reuse_replies)

    runner_at = runners_by_update(settings, family, subagents)
    yield Trainer(algorithm, LocalSampler(runner_at, engines.learning(learner.model)))


def _validate(
    trainer: Trainer, settings: Settings, family: TaskFamily, folder: RunFolder, step: int
) -> dict[str, float]:
    """The same tasks every time, under the part of the reward that is never annealed."""
    seed = derive_seed(settings.seed, "validation")
    tasks = family.held_out_tasks("validation", Random(seed), settings.train.validation_tasks)
    episodes = trainer.predict(tasks, seed, step)
    warn_of_unscored(episodes, f"validation at update {step}")
    set_validation_rewards(episodes, trainer.algorithm.setup.rewarder)
    folder.write_trace(step, "validation", trace_lines(episodes, tasks))
    metrics = episode_metrics(episodes)
    metrics["reward"] = fmean(e.reward for e in episodes if e.reward is not None)
    return {f"validation/{name}": value for name, value in metrics.items()}
