"""The training loop. An update depends only on the seed, its number and the checkpointed state."""

import gc
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import repeat
from random import Random
from statistics import fmean

import torch

from parl.config.agents import AgentSettings
from parl.config.builtin import STARTERS
from parl.config.context import RunContext
from parl.config.settings import Settings
from parl.config.start import is_warmed_up, keep_starter, start_model, warm_start_folder
from parl.method.reward import Rewarder
from parl.report.page import write_report
from parl.rollout.engine_pool import EngineFactory, EnginePool, local_factory
from parl.rollout.family import family_of
from parl.rollout.judge import Judge, check_judge
from parl.rollout.metrics import delegation_rates, episode_metrics
from parl.rollout.observer import Observer, unobserved
from parl.rollout.reward_terms import rewarder_of
from parl.rollout.runner import warn_of_unscored
from parl.rollout.sampling import LocalSampler, RolloutBatch, runners_by_update
from parl.rollout.traces import set_lasting_rewards, trace_lines
from parl.runs.folder import RunFolder
from parl.spending.ledger import Ledger
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.tasks.splits import in_epochs, of_kinds
from parl.train.cluster.launch import connection, on_cluster
from parl.train.learners import ClippedPolicyGradient
from parl.train.resuming import claimed, pick_up
from parl.train.sft.warm_start import warm_start
from parl.train.signal.choice import token_signals
from parl.train.tracking import Trackers
from parl.train.trainer import Trainer

_WARM_UP_UPDATES = 3
_JUDGE_CHECKS = 3


def train(run: RunContext, observe: Observer = unobserved, whole: TaskFamily | None = None) -> None:
    """`whole` is the run's task family, if it has been loaded."""
    settings, whole = run.settings, whole or family_of(run)
    family = of_kinds(whole, settings.train.kinds, "train.kinds")
    family.training_task(Random(0), 0.0)  # if there are none, that is said before any model loads
    rewarder = rewarder_of(settings.reward, family, run.given)
    if settings.model.name in STARTERS and not (
        settings.task_family or settings.warm_start.before_rl
    ):
        message = "the starter model knows only questions about cities: set model.name"
        logging.getLogger("parl").warning(message)
    with (
        closing(Trackers(run)) as trackers,
        connection(settings),
        claimed(run, "train") as folder,
        EnginePool.of(run) as engines,
    ):
        is_new = not (folder.has_begun or run.parent)
        if isinstance(family.score, Judge) and is_new and settings.judge.cache != "replay":
            drawn = (family.training_task(Random(n), 0.0) for n in range(_JUDGE_CHECKS))
            check_judge(family.score, list({task.id: task for task in drawn}.values()))
        keep_starter(settings, folder)
        if settings.warm_start.before_rl and not is_warmed_up(settings, folder):
            inner = replace(run, folder=warm_start_folder(folder), resume=True)
            warm_start(inner, observe, whole)
            gc.collect()
            torch.cuda.empty_cache()  # on a cluster, other processes need that GPU next
        with _trainer(run, family, engines, rewarder) as agent:
            _reinforce(agent, family, run, observe, trackers)
        write_report([folder.path], folder.report)
        if settings.train.policy == "both":
            del agent
            gc.collect()
            train(rival_run(run), lambda phase, *rest: observe(f"{phase} single", *rest), whole)


def rival_run(run: RunContext) -> RunContext:
    """The same training from the same start, for one agent."""
    settings, fork = run.settings, run.settings.signal.fork
    changes = {
        "train": {"policy": "single"},
        "signal": {"subagent_rounds": 0, "fork": "off" if fork == "decision" else fork},
        "warm_start": {"before_rl": False},
        "model": {"name": start_model(settings, run.out)},
    }
    sections = {name: getattr(settings, name).model_copy(update=it) for name, it in changes.items()}
    rival = settings.model_copy(update=sections)
    own = replace(run, folder=run.out.rival, parent=run.out)
    return replace(own, settings=rival, resume=True, overrides={})


def _reinforce(
    agent: Trainer,
    family: TaskFamily,
    run: RunContext,
    observe: Observer,
    trackers: Trackers,
) -> None:
    settings, schedule, folder = agent.settings, agent.settings.train, run.out
    progress = pick_up(folder, agent.load_checkpoint, schedule.keep_checkpoints)
    observe("training", progress.step, schedule.updates, {})
    if not folder.checkpoints.steps():
        metrics = _validate(agent, settings, family, folder, 0)
        progress = progress.after(0, metrics["validation/reward"], metrics["validation/score"])
        progress = progress if schedule.updates else replace(progress, best_step=0)
        folder.checkpoints.save(progress, agent.save_checkpoint, schedule.keep_checkpoints)
        observe("training", 0, schedule.updates, metrics)

    under_way: deque[RolloutBatch] = deque()
    for step in range(progress.step + 1, schedule.updates + 1):
        started = time.monotonic()
        if step == settings.late_subagent.from_update:
            # The first that does not lose to the start takes over from the earlier sub-agents'.
            progress = replace(progress, best_value=None)
        furthest = min(step + settings.cluster.staleness, schedule.updates)
        for update in range(step + len(under_way), furthest + 1):
            tasks = _draw_tasks(settings, family, update)
            seed = derive_seed(settings.seed, "episodes", update)
            under_way.append(agent.start_sampling(tasks, seed, update))
        batch = under_way.popleft()

        done = (step - 1) / schedule.updates
        agent.learner_at(step).scale_learning_rate(min(step / _WARM_UP_UPDATES, 1.0) * (1 - done))
        annealed = (step - 1) / max(schedule.updates - 1, 1)
        metrics = agent.learn_streaming(batch.completed(), annealed, step)
        groups = batch.groups()
        metrics |= episode_metrics([episode for group in groups for episode in group])
        if settings.signal.fork == "decision":
            metrics |= delegation_rates([group[0] for group in groups])  # the others had no choice
        metrics["seconds"] = time.monotonic() - started
        warn_of_unscored([episode for group in groups for episode in group], f"update {step}")

        is_last = step == schedule.updates
        if step % schedule.validate_every == 0 or is_last:
            first = _draw_tasks(settings, family, step)[0]
            folder.write_trace(step, "train", trace_lines(groups[0], repeat(first)))
            metrics |= _validate(agent, settings, family, folder, step)
        score = metrics.get("validation/score", 0.0)
        progress = progress.after(step, metrics.get("validation/reward"), score)
        if settings.has_prices:
            metrics["spent"] = Ledger(path=run.spending).spent
        folder.append_metrics({"step": step} | metrics)
        # The cap may stop the next update, and this one has been paid for.
        is_due = step % schedule.checkpoint_every == 0 or settings.spending.cap
        if is_due or is_last or progress.best_step == step:
            folder.checkpoints.save(progress, agent.save_checkpoint, schedule.keep_checkpoints)
        observe("training", step, schedule.updates, metrics)
        trackers.record(step, metrics)
    if progress.best_step == 0 and schedule.updates:
        logging.getLogger("parl").warning(
            "RL made validation worse, so `best` in %s is the model from before it, step-000000; "
            "`last` has the trained one",
            folder.path,
        )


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
def _trainer(
    run: RunContext, family: TaskFamily, engines: EnginePool, rewarder: Rewarder
) -> Iterator[Trainer]:
    settings = run.settings
    if settings.cluster.workers:
        with on_cluster(run, engines) as (learners, workers):
            yield Trainer(learners, workers, settings, rewarder)
        return
    has_rounds = settings.signal.subagent_rounds
    theirs = ClippedPolicyGradient.of_run(settings, engines) if has_rounds else None

    def subagents(agent: AgentSettings) -> EngineFactory:
        if theirs:
            return local_factory(theirs.model, settings)
        return engines.frozen(agent, settings.subagent.reuse_replies)

    runner_at = runners_by_update(settings, family, subagents)
    learner = ClippedPolicyGradient.of_run(settings, engines)
    sampler = LocalSampler(runner_at, engines.learning(learner.model))
    signals = token_signals(settings, family, learner.model, engines.loader)
    yield Trainer(learner, sampler, settings, rewarder, signals, theirs)


def _validate(
    agent: Trainer, settings: Settings, family: TaskFamily, folder: RunFolder, step: int
) -> dict[str, float]:
    """The same tasks every time, under the part of the reward that is never annealed."""
    seed = derive_seed(settings.seed, "validation")
    tasks = family.held_out_tasks("validation", Random(seed), settings.train.validation_tasks)
    episodes = agent.predict(tasks, seed, step)
    warn_of_unscored(episodes, f"validation at update {step}")
    set_lasting_rewards(episodes, agent.rewarder)
    folder.write_trace(step, "validation", trace_lines(episodes, tasks))
    metrics = episode_metrics(episodes)
    metrics["reward"] = fmean(e.reward for e in episodes if e.reward is not None)
    return {f"validation/{name}": value for name, value in metrics.items()}
