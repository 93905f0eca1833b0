"""The trained orchestrator against its start and against single agents, on the same tasks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from statistics import fmean
from typing import Any

from parl.engines.token_chat import EncodedChat
from parl.episode import Episode
from parl.swarm.budget import Budget
from parl.swarm.engine import ChatEngine
from parl.swarm.loop import Role, Swarm
from parl.swarm.scripted import Script, ScriptedEngine
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.train import intervals
from parl.train.equipment import family_of
from parl.train.metrics import (
    MEASURES,
    USAGE,
    by_splittability,
    part_means,
    scored_by_kind,
    stop_shares,
)
from parl.train.observer import Observer, unobserved
from parl.train.players import Player, Players, codec_of
from parl.train.rollout import Arena
from parl.train.subject import Subject

MULTI_CALL = "scripted_multi_call"
SCRIPTED = "scripted"
SINGLE_SEARCH = "single_search"
_SHARES = ("score", "delegation_rate")
_COSTS = ("critical_steps", "total_steps", "critical_tokens", "total_tokens", "context_tokens")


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
        checkpoint = self.subject.checkpoint
        return {
            "policies": policies,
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
    settings, family = subject.settings, family_of(subject)
    tasks = family.held_out_tasks("test", Random(derive_seed("test", seed)), settings.eval.tasks)
    with Players.of(subject) as players:
        subagent = subject.subagent
        arena = Arena(family, players.frozen(subagent), settings, subagent.temperature)
        if callable(only):
            swarms = {SCRIPTED: arena.swarm(lambda: ScriptedEngine(only), temperature=0)}
        else:
            swarms = _policies(subject, family, arena, players)
            swarms = {only: swarms[only]} if only else swarms
        total, finished = len(swarms) * len(tasks), count(1)
        episodes = {}
        for policy in list(swarms):
            searched = family.after_one_search if policy == SINGLE_SEARCH else None
            episodes[policy] = arena.roll_out(
                swarms.pop(policy),  # so that its caches are freed before the next one runs
                list(map(searched, tasks)) if searched else tasks,
                derive_seed("test episodes", seed),
                lambda episode: observe("evaluating", next(finished), total, {}),
            )
            warn_of_unscored(policy, episodes[policy])
    return Evaluation(subject, seed, tasks, episodes)


def warn_of_unscored(policy: str, episodes: Sequence[Episode]) -> None:
    if unscored := [episode for episode in episodes if episode.score is None]:
        cause = unscored[0].unscored_because
        message = "%d of %d episodes of %s have no score and are left out; the first: %r"
        logging.getLogger("parl").warning(message, len(unscored), len(episodes), policy, cause)


def single_agent(family: TaskFamily, player: Player, budget: Budget, temperature: float) -> Swarm:
    """It has the sub-agents' tools as well, or it could not do their work. And it has as many
    steps as the whole swarm could take: enough for any task, and an end to loops."""
    steps = budget.critical_steps + budget.subagents * budget.subagent_steps
    no_budget = budget.lifted().model_copy(update={"critical_steps": steps})
    tools = list({tool.name: tool for tool in (*family.tools, *family.subagent_tools)}.values())
    role = Role(player(), tools, temperature, family.calls_per_turn)
    return Swarm(role, None, no_budget, family.system_prompt)


def _policies(
    subject: Subject, family: TaskFamily, arena: Arena, players: Players
) -> dict[str, Swarm]:
    start, temperature = players.start(), subject.settings.eval.temperature
    swarms: dict[str, Swarm] = {}
    if subject.checkpoint:
        trained, gate = players.trained(subject), players.gate(subject)
        swarms["trained"] = arena.swarm(trained, temperature, gate=gate)
    swarms["start"] = arena.swarm(start, temperature)
    swarms["serial"] = alone = single_agent(family, start, subject.settings.budget, temperature)
    if family.multi_call_script:
        script: ChatEngine = ScriptedEngine(family.multi_call_script)
        engine = EncodedChat(script, codec) if (codec := codec_of(start)) else script
        swarms[MULTI_CALL] = replace(alone, orchestrator=Role(engine, alone.orchestrator.tools))
    if family.after_one_search:
        one_turn = alone.budget.model_copy(update={"critical_steps": 1})
        role = Role(start(), (), temperature)
        swarms[SINGLE_SEARCH] = replace(alone, orchestrator=role, budget=one_turn)
    return swarms


def _summarise(episodes: Sequence[Episode], costs_of_solved: bool) -> dict[str, Any]:
    """With no budget, a failure can be of any length, so costs may count solved tasks only."""
    solved = [episode for episode in episodes if episode.score == 1]
    summary: dict[str, Any] = {"tasks": len(episodes), "solved": len(solved), "ci95": {}}
    for name, measure in MEASURES.items():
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
