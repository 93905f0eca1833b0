"""The training loop. An update depends only on the seed, its number and the checkpointed state."""

import time
from dataclasses import replace
from random import Random
from statistics import fmean

from parl.episode import Episode
from parl.method.reward import lasting_reward
from parl.runs.folder import RunFolder
from parl.swarm.seeds import derive_seed
from parl.tasks.family import TaskFamily, load_family
from parl.train.learners import ClippedPolicyGradient, adamw
from parl.train.lifecycle import Observer, claimed, pick_up, unobserved
from parl.train.loading import load_frozen, load_policy
from parl.train.metrics import episode_metrics
from parl.train.orchestrator import Orchestrator
from parl.train.recipe import Plan
from parl.train.rollout import Arena
from parl.train.settings import Settings
from parl.train.start import keep_starter, start_model, subagent_model, warm_start_folder
from parl.train.warm_start import warm_start

_WARM_UP_UPDATES = 3


def train(plan: Plan, observe: Observer = unobserved) -> None:
    settings, schedule = plan.settings, plan.settings.train
    family = load_family(settings.task_family)
    with claimed(plan, "train") as folder:
        keep_starter(settings, folder)
        if settings.warm_start.before_rl:
            warm_start(replace(plan, folder=warm_start_folder(folder), resume=True), observe)
        agent = _new_orchestrator(settings, family, folder)
        progress = pick_up(folder, agent.alg, schedule.keep_checkpoints)
        observe("training", progress.step, schedule.updates, {})
        if progress.step == 0:
            observe("training", 0, schedule.updates, _validate(agent, settings, family, folder, 0))

        for step in range(progress.step + 1, schedule.updates + 1):
            started = time.monotonic()
            rng = Random(derive_seed(settings.seed, "tasks", step))
            tasks = [family.training_task(rng) for _ in range(schedule.tasks)]
            groups = agent.sample(tasks, derive_seed(settings.seed, "episodes", step))

            done = (step - 1) / schedule.updates
            agent.alg.scale_learning_rate(min(step / _WARM_UP_UPDATES, 1.0) * (1 - done))
            metrics = agent.learn(groups, progress=(step - 1) / max(schedule.updates - 1, 1))
            metrics |= episode_metrics([episode for group in groups for episode in group])
            metrics["seconds"] = time.monotonic() - started

            is_last = step == schedule.updates
            if step % schedule.validate_every == 0 or is_last:
                folder.write_trace(step, "train", map(Episode.to_json, groups[0]))
                metrics |= _validate(agent, settings, family, folder, step)
            progress = progress.after(step, metrics.get("validation/reward"))
            folder.append_metrics({"step": step} | metrics)
            if step % schedule.checkpoint_every == 0 or is_last or progress.best_step == step:
                save = agent.alg.save_checkpoint
                folder.checkpoints.save(progress, save, schedule.keep_checkpoints)
            observe("training", step, schedule.updates, metrics)


def _new_orchestrator(settings: Settings, family: TaskFamily, folder: RunFolder) -> Orchestrator:
    policy = load_policy(start_model(settings, folder), settings.model, settings.seed)
    subagent = load_frozen(subagent_model(settings, folder), settings.model)
    algorithm = ClippedPolicyGradient(
        policy,
        adamw(policy, settings.train.learning_rate, settings.train.adam_epsilon),
        settings.model.microbatch_tokens,
        settings.loss,
        settings.train.temperature,
    )
    return Orchestrator(algorithm, Arena(family, subagent, settings))


def _validate(
    agent: Orchestrator, settings: Settings, family: TaskFamily, folder: RunFolder, step: int
) -> dict[str, float]:
    """The same tasks every time, under the part of the reward that is never annealed."""
    seed = derive_seed(settings.seed, "validation")
    tasks = family.held_out_tasks("validation", Random(seed), settings.train.validation_tasks)
    episodes = agent.predict(tasks, seed)
    for episode in episodes:
        if episode.score is not None:
            episode.reward = lasting_reward(
                episode.orchestrator, episode.score, settings.reward, settings.budget.critical_steps
            )
    folder.write_trace(step, "validation", map(Episode.to_json, episodes))
    metrics = episode_metrics(episodes)
    metrics["reward"] = fmean(e.reward for e in episodes if e.reward is not None)
    return {f"validation/{name}": value for name, value in metrics.items()}
