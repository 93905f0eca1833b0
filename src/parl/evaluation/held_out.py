"""The trained orchestrator against its start and against single agents, on the same tasks."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from random import Random
from statistics import fmean
from typing import Any

from parl.config.context import RunContext
from parl.episode import Episode
from parl.evaluation import intervals, verdict
from parl.evaluation.policies import Policies, chosen, policies_of, scripted
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.metrics import (
    MEASURES,
    USAGE,
    by_splittability,
    measured_seconds,
    part_means,
    scored_by_kind,
    stop_shares,
    supported_mean,
)
from parl.rollout.observer import Observer, unobserved
from parl.rollout.reward_terms import rewarder_of
from parl.rollout.runner import RolloutRunner, check_not_down, warn_of_failed_programs
from parl.rollout.traces import drop_token_ids, set_validation_rewards, trace_lines
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.scripted import Script
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.tasks.splits import of_kinds

SCRIPTED = "scripted"
_SHARES = ("score", "delegation_rate")
_COSTS = ("critical_steps", "total_steps", "critical_tokens", "total_tokens", "context_tokens")
_EVALUATED = MEASURES | {
    "seconds": measured_seconds,
    "input_tokens": USAGE["input_tokens"],
}


@dataclass(frozen=True)
class Evaluation:
    run: RunContext
    seed: int
    family: TaskFamily
    tasks: list[Task]
    episodes: dict[str, list[Episode]]  # by policy, in the order of the tasks

    def traces(self) -> dict[str, Iterator[str]]:
        """By policy, the lines of a trace file. Afterwards the episodes have no token ids."""
        rewarder = rewarder_of(self.run.settings.reward, self.family, self.run.given)
        for episodes in self.episodes.values():
            set_validation_rewards(episodes, rewarder)
            drop_token_ids(episodes)
        return {policy: trace_lines(own, self.tasks) for policy, own in self.episodes.items()}

    def summary(self) -> dict[str, Any]:
        policies = {
            policy: {
                kind: _summarise(group, costs_of_solved=policy == "serial")
                for kind, group in scored_by_kind(episodes).items()
            }
            for policy, episodes in self.episodes.items()
        }
        checkpoint, comparison = self.run.checkpoint, verdict.compare(policies)
        return {
            "policies": policies,
            "comparison": comparison,
            "verdict": verdict.sentence(comparison),
            "one_at_a_time": self.run.settings.eval.one_at_a_time,
            "usage": {
                name: sum(measure(e) for episodes in self.episodes.values() for e in episodes)
                for name, measure in USAGE.items()
            },
            "checkpoint": checkpoint.name if checkpoint else None,
            "seed": self.seed,
            "temperature": self.run.settings.eval.temperature,
            "budget": self.run.settings.budget.critical_steps,
        }


def evaluate(
    run: RunContext,
    seed: int = 0,
    observe: Observer = unobserved,
    only: str | Script | None = None,
) -> Evaluation:
    """The tasks depend on `seed` alone, so that runs can be compared with each other.

    `only` names the one policy to run, or is a script that takes the orchestrator's place.
    """
    settings = run.settings
    names = [only] if isinstance(only, str) else settings.eval.policies
    family = of_kinds(family_of(run), settings.eval.kinds, "eval.kinds")
    tasks = family.held_out_tasks("test", Random(derive_seed("test", seed)), settings.eval.tasks)
    with EnginePool.of(run) as engines:
        runner = RolloutRunner.of(settings, family, run.subagent, engines.frozen)
        policies: Policies
        if callable(only):
            policies = {SCRIPTED: lambda: runner.swarm(partial(scripted, only, engines.start()), 0)}
        else:
            policies = policies_of(run, runner, engines, settings.eval.temperature, tasks)
            policies = chosen(policies, names)
        episode_seed, report = derive_seed("test episodes", seed), partial(observe, "evaluating")
        episodes = run_policies(runner, policies, tasks, episode_seed, report)
    return Evaluation(run, seed, family, tasks, episodes)


def run_policies(
    runner: RolloutRunner,
    policies: Policies,
    tasks: Sequence[Task],
    seed: int,
    report: Callable[[int, int, Mapping[str, float]], None],
) -> dict[str, list[Episode]]:
    """Each policy's episode for each task. `report` hears how many of how many have ended."""
    total, finished, episodes = len(policies) * len(tasks), count(1), {}
    for policy, new_swarm in policies.items():
        searched = runner.family.after_one_search if policy == verdict.SINGLE_SEARCH else None
        own = list(map(searched, tasks)) if searched else tasks
        episodes[policy] = run_episodes(
            runner, new_swarm, own, seed, lambda episode: report(next(finished), total, {})
        )
        _warn_of_unscored(policy, episodes[policy])
    return episodes


def run_episodes(
    runner: RolloutRunner,
    new_swarm: Callable[[], AgentLoop],
    tasks: Sequence[Task],
    seed: int,
    on_episode: Callable[[Episode], None],
) -> list[Episode]:
    """One at a time, each question has engines of its own, so that no cache makes it look quick."""
    if not runner.settings.eval.one_at_a_time:
        return runner.roll_out(new_swarm(), tasks, seed, on_episode)
    episodes = []
    for index, task in enumerate(tasks):
        running = runner.run_episode(
            new_swarm(), task, derive_seed(seed, index), asyncio.Semaphore()
        )
        episodes.append(run_to_end(running))
        on_episode(episodes[-1])
    check_not_down(episodes)
    return episodes


def _warn_of_unscored(policy: str, episodes: Sequence[Episode]) -> None:
    warn_of_failed_programs(episodes, policy)
    if unscored := [episode for episode in episodes if episode.score is None]:
        cause = unscored[0].unscored_because
        message = "%d of %d episodes of %s have no score and are left out; the first: %r"
        logging.getLogger("parl").warning(message, len(unscored), len(episodes), policy, cause)


def _summarise(episodes: Sequence[Episode], costs_of_solved: bool) -> dict[str, Any]:
    """With no budget, a failure can be of any length, so costs may count solved tasks only."""
    solved = [episode for episode in episodes if episode.score == 1]
    summary: dict[str, Any] = {"tasks": len(episodes), "solved": len(solved), "ci95": {}}
    for name, measure in _EVALUATED.items():
        values = list(map(measure, solved if costs_of_solved and name in _COSTS else episodes))
        interval = intervals.of_scores if name in _SHARES else intervals.bootstrap
        summary[name] = fmean(values) if values else None
        summary["ci95"][name] = interval(values) if values else None
    best = [episode.best_critical_steps for episode in episodes if episode.best_critical_steps]
    summary["best_critical_steps"] = fmean(best) if best else None
    summary["supported"] = supported_mean(episodes)
    summary["parts"] = part_means(episodes)
    summary["stop_reasons"] = stop_shares(episodes)
    for label, group in by_splittability(episodes).items():
        summary[label] = len(group)
        summary[f"{label}_delegated"] = sum(map(MEASURES["delegation_rate"], group))
    summary["delegation_by_width"] = {
        str(width): fmean(MEASURES["delegation_rate"](e) for e in episodes if e.width == width)
        for width in sorted({episode.width for episode in episodes if episode.width})
    }
    return summary
