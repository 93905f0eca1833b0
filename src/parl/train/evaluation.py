"""The trained orchestrator against its start and against single agents, on the same tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from statistics import fmean
from typing import Any

from parl.engines.token_chat import EncodedChat
from parl.episode import Episode
from parl.swarm.budget import UNLIMITED
from parl.swarm.loop import Role, Swarm
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, load_family
from parl.train import intervals
from parl.train.lifecycle import Observer, unobserved
from parl.train.loading import load_frozen, load_policy
from parl.train.metrics import MEASURES, scored_by_kind, stop_shares
from parl.train.recipe import Subject
from parl.train.rollout import Arena
from parl.train.start import start_model, subagent_model

MULTI_CALL = "scripted_multi_call"
_SHARES = ("score", "delegation_rate")
_COSTS = ("critical_steps", "total_steps", "critical_tokens", "total_tokens", "context_tokens")


@dataclass(frozen=True)
class Evaluation:
    subject: Subject
    seed: int
    tasks: list[Task]
    episodes: dict[str, list[Episode]]  # by policy, in the order of the tasks

    def summary(self) -> dict[str, Any]:
        best_steps = {task.id: task.best_critical_steps for task in self.tasks}
        policies = {
            policy: {
                kind: _summarise(group, best_steps, costs_of_solved=policy == "serial")
                for kind, group in scored_by_kind(episodes).items()
            }
            for policy, episodes in self.episodes.items()
        }
        checkpoint = self.subject.checkpoint
        return {
            "policies": policies,
            "checkpoint": checkpoint.name if checkpoint else None,
            "seed": self.seed,
            "temperature": self.subject.settings.eval.temperature,
            "budget": self.subject.settings.budget.critical_steps,
        }


def evaluate(subject: Subject, seed: int = 0, observe: Observer = unobserved) -> Evaluation:
    """The tasks depend on `seed` alone, so that runs can be compared with each other."""
    settings = subject.settings
    family = load_family(settings.task_family)
    tasks = family.held_out_tasks("test", Random(derive_seed("test", seed)), settings.eval.tasks)
    start_name = start_model(settings, subject.folder)
    subagent_name = subagent_model(settings, subject.folder)
    start = load_frozen(start_name, settings.model)
    subagent = start if subagent_name == start_name else load_frozen(subagent_name, settings.model)
    arena = Arena(family, subagent, settings)
    temperature = settings.eval.temperature

    swarms: dict[str, Swarm] = {}
    if subject.checkpoint:
        trained = load_policy(start_name, settings.model, settings.seed)
        trained.load_checkpoint(subject.checkpoint)
        swarms["trained"] = arena.swarm(trained, temperature)
    swarms["start"] = arena.swarm(start, temperature)
    no_budget = UNLIMITED.model_copy(update={"turn_tokens": settings.budget.turn_tokens})
    swarms["serial"] = replace(arena.swarm(start, temperature), subagent=None, budget=no_budget)
    if family.multi_call_script:
        script = ScriptedEngine(family.multi_call_script)
        rival = Role(EncodedChat(script, start.codec, call_by_call=True), family.tools)
        swarms[MULTI_CALL] = Swarm(rival, None, no_budget, family.system_prompt)

    total, finished = len(swarms) * len(tasks), count(1)
    episodes = {
        # Popped, so that each swarm's caches are freed before the next one runs.
        policy: arena.roll_out(
            swarms.pop(policy),
            tasks,
            derive_seed("test episodes", seed),
            lambda: observe("evaluating", next(finished), total, {}),
        )
        for policy in list(swarms)
    }
    return Evaluation(subject, seed, tasks, episodes)


def _summarise(
    episodes: Sequence[Episode], best_steps: dict[str, int | None], costs_of_solved: bool
) -> dict[str, Any]:
    """With no budget, a failure can be of any length, so costs may count solved tasks only."""
    solved = [episode for episode in episodes if episode.score == 1]
    summary: dict[str, Any] = {"tasks": len(episodes), "solved": len(solved), "ci95": {}}
    for name, measure in MEASURES.items():
        values = list(map(measure, solved if costs_of_solved and name in _COSTS else episodes))
        interval = intervals.wilson if name in _SHARES else intervals.bootstrap
        summary[name] = fmean(values) if values else None
        summary["ci95"][name] = interval(values) if values else None
    best = [steps for episode in episodes if (steps := best_steps[episode.task_id]) is not None]
    summary["best_critical_steps"] = fmean(best) if best else None
    summary["stop_reasons"] = stop_shares(episodes)
    return summary
