"""The trained orchestrator against its start and against single agents, on the same tasks."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random
from statistics import fmean
from typing import Any

from parl.episode import Episode
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import Swarm
from parl.swarm.scripted import Script, ScriptedEngine
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task
from parl.tasks.splits import of_kinds
from parl.train import intervals, verdict
from parl.train.equipment import family_of
from parl.train.metrics import (
    MEASURES,
    USAGE,
    by_splittability,
    measured_seconds,
    part_means,
    scored_by_kind,
    stop_shares,
)
from parl.train.observer import Observer, unobserved
from parl.train.players import Players
from parl.train.policies import SINGLE_SEARCH, Policies, chosen, policies_of
from parl.train.rollout import Arena, check_not_down
from parl.train.subject import Subject

SCRIPTED = "scripted"
_SHARES = ("score", "delegation_rate")
_COSTS = ("critical_steps", "total_steps", "critical_tokens", "total_tokens", "context_tokens")
_EVALUATED = MEASURES | {
    "seconds": measured_seconds,
    "input_tokens": USAGE["input_tokens"],
    "cost": USAGE["cost"],
}


@dataclass(frozen=True)
class Evaluation:
    subject: Subject
    seed: int
    tasks: list[Task]
    episodes: dict[str, list[Episode]]  # by policy, in the order of the tasks

    def summary(self) -> dict[str, Any]:
        policies = {
            policy: {
                kind: _summarise(group, costs_of_solved=policy == "serial")
                for kind, group in scored_by_kind(episodes).items()
            }
            for policy, episodes in self.episodes.items()
        }
        checkpoint, comparison = self.subject.checkpoint, verdict.compare(policies)
        return {
            "policies": policies,
            "comparison": comparison,
            "verdict": verdict.sentence(comparison),
            "one_at_a_time": self.subject.settings.eval.one_at_a_time,
            "usage": {
                name: sum(measure(e) for episodes in self.episodes.values() for e in episodes)
                for name, measure in USAGE.items()
            },
            "checkpoint": checkpoint.name if checkpoint else None,
            "seed": self.seed,
            "temperature": self.subject.settings.eval.temperature,
            "budget": self.subject.settings.budget.critical_steps,
        }


def evaluate(
    subject: Subject,
    seed: int = 0,
    observe: Observer = unobserved,
    only: str | Script | None = None,
) -> Evaluation:
    """The tasks depend on `seed` alone, so that runs can be compared with each other.

    `only` names the one policy to run, or is a script that takes the orchestrator's place.
    """
    settings = subject.settings
    names = [only] if isinstance(only, str) else settings.eval.policies
    family = of_kinds(family_of(subject), settings.eval.kinds, "eval.kinds")
    tasks = family.held_out_tasks("test", Random(derive_seed("test", seed)), settings.eval.tasks)
    with Players.of(subject) as players:
        subagent = subject.subagent
        arena = Arena(family, players.frozen(subagent), settings, subagent.temperature)
        policies: Policies
        if callable(only):
            policies = {SCRIPTED: lambda: arena.delegating(lambda: ScriptedEngine(only), 0)}
        else:
            policies = chosen(
                policies_of(subject, arena, players, settings.eval.temperature), names
            )
        total, finished = len(policies) * len(tasks), count(1)
        episodes = {}
        for policy, new_swarm in policies.items():
            searched = family.after_one_search if policy == SINGLE_SEARCH else None
            episodes[policy] = play(
                arena,
                new_swarm,
                list(map(searched, tasks)) if searched else tasks,
                derive_seed("test episodes", seed),
                lambda episode: observe("evaluating", next(finished), total, {}),
            )
            warn_of_unscored(policy, episodes[policy])
    return Evaluation(subject, seed, tasks, episodes)


def play(
    arena: Arena,
    new_swarm: Callable[[], Swarm],
    tasks: Sequence[Task],
    seed: int,
    on_episode: Callable[[Episode], None],
) -> list[Episode]:
    """One at a time, each question has engines of its own, so that no cache makes it look quick."""
    if not arena.settings.eval.one_at_a_time:
        return arena.roll_out(new_swarm(), tasks, seed, on_episode)
    episodes = []
    for index, task in enumerate(tasks):
        playing = arena.play(new_swarm(), task, derive_seed(seed, index), asyncio.Semaphore())
        episodes.append(run_to_end(playing))
        on_episode(episodes[-1])
    check_not_down(episodes)
    return episodes


def warn_of_unscored(policy: str, episodes: Sequence[Episode]) -> None:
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
        interval = intervals.wilson if name in _SHARES else intervals.bootstrap
        summary[name] = fmean(values) if values else None
        summary["ci95"][name] = interval(values) if values else None
    best = [episode.best_critical_steps for episode in episodes if episode.best_critical_steps]
    summary["best_critical_steps"] = fmean(best) if best else None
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
