"""The training loop. An update depends only on the seed, its number and the checkpointed state."""

import gc
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from random import Random
from statistics import fmean

import torch

from parl.episode import Episode
from parl.method.reward import Rewarder
from parl.report.page import write_report
from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder
from parl.spending.ledger import Ledger
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.tasks.splits import of_kinds
from parl.train.cluster.assembly import connection, on_cluster
from parl.train.equipment import family_of
from parl.train.learners import ClippedPolicyGradient, PolicyLearner
from parl.train.lifecycle import claimed, pick_up
from parl.train.metrics import episode_metrics
from parl.train.observer import Observer, unobserved
from parl.train.orchestrator import Orchestrator
from parl.train.own_terms import load_own_terms
from parl.train.players import Players
from parl.train.recipe import Plan
from parl.train.sampling import Batch, LocalSampler, Sampler, arenas
from parl.train.settings import STARTER, Settings
from parl.train.start import is_warmed_up, keep_starter, start_model, warm_start_folder
from parl.train.tracking import Trackers
from parl.train.warm_start import warm_start

_WARM_UP_UPDATES = 3


def train(plan: Plan, observe: Observer = unobserved, whole: TaskFamily | None = None) -> None:
    """`whole` is the run's task family, if it has been loaded."""
    settings, whole = plan.settings, whole or family_of(plan)
    family = of_kinds(whole, settings.train.kinds, "train.kinds")
    family.training_task(Random(0), 0.0)  # if there are none, that is said before any model loads
    out_of_reach = {t.name for t in family.subagent_tools} - {t.name for t in family.tools}
    rewarder = Rewarder(settings.reward, load_own_terms(settings.reward, plan.given), out_of_reach)
    if settings.model.name == STARTER and not (
        settings.task_family or settings.warm_start.before_rl
    ):
        logging.getLogger("parl").warning("the starter model knows only geo: set model.name")
    with (
        closing(Trackers(plan)) as trackers,
        connection(settings),
        claimed(plan, "train") as folder,
        Players.of(plan) as players,
    ):
        keep_starter(settings, folder)
        if settings.warm_start.before_rl and not is_warmed_up(settings, folder):
            inner = replace(plan, folder=warm_start_folder(folder), resume=True)
            warm_start(inner, observe, whole)
            gc.collect()
            torch.cuda.empty_cache()  # on a cluster, other processes need that GPU next
        with _learner_and_sampler(plan, family, players) as (learner, sampler):
            agent = Orchestrator(learner, sampler, settings, rewarder)
            _reinforce(agent, family, plan, observe, trackers)
        write_report([folder.path], folder.report)
        if settings.train.policy == "both":
            del agent, learner, sampler
            gc.collect()
            train(rival_plan(plan), lambda phase, *rest: observe(f"{phase} single", *rest), whole)


def rival_plan(plan: Plan) -> Plan:
    """The same training from the same start, for one agent."""
    settings = plan.settings
    changes = {
        "train": {"policy": "single"},
        "warm_start": {"before_rl": False},
        "model": {"name": start_model(settings, plan.folder)},
    }
    sections = {name: getattr(settings, name).model_copy(update=it) for name, it in changes.items()}
    rival = settings.model_copy(update=sections)
    own = replace(plan, folder=plan.folder.rival, parent=plan.folder)
    return replace(own, settings=rival, resume=True, overrides={})


def _reinforce(
    agent: Orchestrator,
    family: TaskFamily,
    plan: Plan,
    observe: Observer,
    trackers: Trackers,
) -> None:
    settings, schedule, folder = agent.settings, agent.settings.train, plan.folder
    progress = pick_up(folder, agent.load_checkpoint, schedule.keep_checkpoints)
    observe("training", progress.step, schedule.updates, {})
    if progress.step == 0:
        observe("training", 0, schedule.updates, _validate(agent, settings, family, folder, 0))

    under_way: deque[Batch] = deque()
    for step in range(progress.step + 1, schedule.updates + 1):
        started = time.monotonic()
        if step == settings.late_subagent.from_update:
            progress = Progress(progress.step)  # rewards with other sub-agents do not compare
        furthest = min(step + settings.cluster.staleness, schedule.updates)
        for update in range(step + len(under_way), furthest + 1):
            tasks = _draw_tasks(settings, family, update)
            seed = derive_seed(settings.seed, "episodes", update)
            under_way.append(agent.start_sampling(tasks, seed, update))
        batch = under_way.popleft()

        done = (step - 1) / schedule.updates
        agent.alg.scale_learning_rate(min(step / _WARM_UP_UPDATES, 1.0) * (1 - done))
        annealed = (step - 1) / max(schedule.updates - 1, 1)
        metrics = agent.learn_in_waves(batch.waves(), annealed, step)
        groups = batch.groups()
        metrics |= episode_metrics([episode for group in groups for episode in group])
        metrics["seconds"] = time.monotonic() - started

        is_last = step == schedule.updates
        if step % schedule.validate_every == 0 or is_last:
            folder.write_trace(step, "train", map(Episode.to_json, groups[0]))
            metrics |= _validate(agent, settings, family, folder, step)
        progress = progress.after(step, metrics.get("validation/reward"))
        if settings.has_prices:
            metrics["spent"] = Ledger(path=plan.spending).spent
        folder.append_metrics({"step": step} | metrics)
        # The cap may stop the next update, and this one has been paid for.
        is_due = step % schedule.checkpoint_every == 0 or settings.spending.cap
        if is_due or is_last or progress.best_step == step:
            folder.checkpoints.save(progress, agent.save_checkpoint, schedule.keep_checkpoints)
        observe("training", step, schedule.updates, metrics)
        trackers.record(step, metrics)


def _draw_tasks(settings: Settings, family: TaskFamily, step: int) -> list[Task]:
    count, pool = settings.train.tasks, settings.train.task_pool
    if pool:  # the same tasks, in a new order each epoch
        places = [divmod(number, pool) for number in range((step - 1) * count, step * count)]
        orders = {
            epoch: Random(derive_seed(settings.seed, "epoch", epoch)).sample(range(pool), pool)
            for epoch in {epoch for epoch, _ in places}
        }
        seeds = [derive_seed(settings.seed, "pool", orders[epoch][at]) for epoch, at in places]
        return [family.training_task(Random(seed), 1.0) for seed in seeds]
    rng = Random(derive_seed(settings.seed, "tasks", step))
    return [family.training_task(rng, (step - 1) / settings.train.updates) for _ in range(count)]


@contextmanager
def _learner_and_sampler(
    plan: Plan, family: TaskFamily, players: Players
) -> Iterator[tuple[PolicyLearner, Sampler]]:
    if plan.settings.cluster.workers:
        with on_cluster(plan, players) as parts:
            yield parts
    else:
        frozen = partial(players.frozen, reuses=plan.settings.subagent.reuse_replies)
        arena_at = arenas(plan.settings, family, frozen)
        learner = ClippedPolicyGradient.of_run(plan.settings, players)
        yield learner, LocalSampler(arena_at, players.learning(learner.model))


def _validate(
    agent: Orchestrator, settings: Settings, family: TaskFamily, folder: RunFolder, step: int
) -> dict[str, float]:
    """The same tasks every time, under the part of the reward that is never annealed."""
    seed = derive_seed(settings.seed, "validation")
    tasks = family.held_out_tasks("validation", Random(seed), settings.train.validation_tasks)
    episodes = agent.predict(tasks, seed, step)
    for episode in episodes:
        if episode.score is not None:
            episode.reward = agent.rewarder.lasting(episode)
    folder.write_trace(step, "validation", map(Episode.to_json, episodes))
    metrics = episode_metrics(episodes)
    metrics["reward"] = fmean(e.reward for e in episodes if e.reward is not None)
    return {f"validation/{name}": value for name, value in metrics.items()}
