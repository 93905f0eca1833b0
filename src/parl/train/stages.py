"""A run of `parl train` is a list of stages. Each picks up where a stopped run left it."""

import gc
import logging
from collections.abc import Callable
from dataclasses import replace
from random import Random

import torch

from parl.config.builtin import STARTERS
from parl.config.context import TrainingRun
from parl.config.settings import Settings
from parl.config.start import is_warmed_up, keep_starter, start_model, warm_start_folder
from parl.rollout.family import family_of
from parl.rollout.judge import Judge, check_judge
from parl.rollout.observer import Observer, unobserved
from parl.rollout.reward_terms import load_reward_terms
from parl.tasks.family import TaskFamily
from parl.tasks.splits import of_kinds
from parl.train.cluster.launch import connection
from parl.train.loop import reinforce
from parl.train.resuming import holding
from parl.train.sft.warm_start import warm_start
from parl.train.tracking import Trackers
from parl.train.trainer import algorithm_of

Stage = Callable[[TrainingRun, TaskFamily, Observer], None]
_JUDGE_CHECKS = 3


def train(run: TrainingRun, observe: Observer = unobserved) -> None:
    family = family_of(run)
    _check_before_any_model_loads(run, family)
    with connection(run.settings), holding(run, "train"):
        for stage in stages_of(run.settings):
            stage(run, family, observe)
            gc.collect()
            torch.cuda.empty_cache()  # on a cluster, other processes need that GPU next


def stages_of(settings: Settings) -> list[Stage]:
    stages: list[Stage] = [_try_the_judge, _keep_the_starter]
    if settings.warm_start.before_rl:
        stages.append(_warm_up)
    stages.append(reinforce)
    if settings.train.policy == "both":
        stages.append(_train_the_baseline)
    return stages


def _check_before_any_model_loads(run: TrainingRun, family: TaskFamily) -> None:
    settings = run.settings
    trained = of_kinds(family, settings.train.kinds, "train.kinds")
    trained.training_task(Random(0), 0.0)
    trained.held_out_tasks("validation", Random(0), 1)
    load_reward_terms(settings.reward, run.given)
    algorithm_of(settings, run.given)
    Trackers(run).close()
    if settings.model.name in STARTERS and not (
        settings.task_family or settings.warm_start.before_rl
    ):
        message = "the starter model knows only questions about cities: set model.name"
        logging.getLogger("parl").warning(message)


def _try_the_judge(run: TrainingRun, family: TaskFamily, observe: Observer) -> None:
    is_new = not run.out.has_begun and run.settings.judge.cache != "replay"
    if isinstance(family.score, Judge) and is_new:
        trained = of_kinds(family, run.settings.train.kinds, "train.kinds")
        drawn = (trained.training_task(Random(seed), 0.0) for seed in range(_JUDGE_CHECKS))
        check_judge(family.score, list({task.id: task for task in drawn}.values()))


def _keep_the_starter(run: TrainingRun, family: TaskFamily, observe: Observer) -> None:
    keep_starter(run.settings, run.out)


def _warm_up(run: TrainingRun, family: TaskFamily, observe: Observer) -> None:
    if not is_warmed_up(run.settings, run.out):
        warm_start(replace(run, folder=warm_start_folder(run.out), resume=True), observe, family)


def _train_the_baseline(run: TrainingRun, family: TaskFamily, observe: Observer) -> None:
    """The same RL from the same start, for one agent."""
    settings = run.settings.for_one_agent(start_model(run.settings, run.out))
    single = replace(
        run, settings=settings, folder=run.out.single_baseline, resume=True, overrides={}
    )
    with holding(single, "train"):
        keep_starter(settings, single.out)
        reinforce(single, family, lambda phase, *rest: observe(f"{phase} single", *rest))
