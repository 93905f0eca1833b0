"""Trying a swarm and a single agent on the user's tasks, before anything is trained."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from parl.clients.client import HttpClient
from parl.clients.function import FunctionClient
from parl.config.agents import check_endpoint
from parl.config.context import RunContext
from parl.config.paths import locate
from parl.episode import Episode
from parl.errors import Outage, ParlError
from parl.evaluation.advice import Groups, advise, project
from parl.evaluation.held_out import Evaluation, run_policies
from parl.evaluation.policies import chosen, policies_of
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.metrics import MEASURES, USAGE
from parl.rollout.observer import Observer, unobserved
from parl.rollout.runner import RolloutRunner
from parl.rollout.traces import trace_lines
from parl.runs.folder import write_trace
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.tasks.settings import TaskSettings

_DRAWS_FOR_A_TASK = 50
_MOST_INPUT_TOKENS = 500_000  # of one agent; an untried model may wander at the user's expense


def try_out(
    run: RunContext, limit: int, seed: int = 0, observe: Observer = unobserved
) -> dict[str, Any]:
    """Each task gets a group of episodes, sampled as training would sample it."""
    if run.settings.program:
        raise ParlError("a trial needs parl's own loop; evaluate a program without --limit")
    settings, family = run.settings, family_of(run)
    tasks = _draw_tasks(family, settings.tasks, Random(derive_seed("trial", seed)), limit)
    size, temperature = settings.train.group_size, settings.train.temperature
    repeated = [task for task in tasks for _ in range(size)]
    with EnginePool.of(run) as engines:
        runner = RolloutRunner.of(settings, family, settings.subagent, engines.frozen)
        # The advice needs the first two, whichever others are asked for.
        names = ["start", "single", *(settings.eval.policies or ["serial"])]
        policies = chosen(policies_of(run, runner, engines, temperature, tasks), names)
        policies = {name: partial(_bounded, policy) for name, policy in policies.items()}
        episode_seed, report = derive_seed("trial episodes", seed), partial(observe, "trying")
        report(0, len(policies) * len(repeated), {})
        episodes = run_policies(runner, policies, repeated, episode_seed, report)
    traces = Path("runs", "trials", f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")
    for policy, own in episodes.items():
        write_trace(traces / f"{policy}.jsonl", trace_lines(own, repeated))
    swarm, single = (_scored_groups(episodes[policy], size) for policy in ("start", "single"))
    trial = {"tasks": len(tasks), "group_size": size, "traces": str(traces)}
    summary = Evaluation(run, seed, family, tasks, episodes).summary() | {
        "temperature": temperature
    }
    return summary | {
        "trial": trial
        | {"swarm": _figures(swarm), "single_agent": _figures(single)}
        | advise(swarm, single, settings.latency)
        | {"training": project(settings, swarm, single, len({task.kind for task in tasks}))}
    }


def _bounded(policy: Callable[[], AgentLoop]) -> AgentLoop:
    return replace(policy(), max_input_tokens=_MOST_INPUT_TOKENS)


def with_served_model(run: RunContext, url: str, name: str | None) -> RunContext:
    """Without a name, the endpoint is asked which models it has."""
    settings = run.settings
    try:
        url = check_endpoint(locate({"model.endpoint": url})["model.endpoint"])
    except ValueError as error:
        raise ParlError(f"--endpoint: {error}") from None
    model = settings.model.model_copy(update={"endpoint": url})
    if not name:
        with EnginePool.of(run) as engines:
            names = run_to_end(_served_models(engines.chat_client(url, model.api_key_env)))
        if model.name not in names and len(names) > 1:
            raise ParlError(f"choose one of the endpoint's with --model: {', '.join(names[:20])}")
        name = names[0] if len(names) == 1 else model.name
    model = model.model_copy(update={"name": name})
    return replace(run, settings=settings.model_copy(update={"model": model}))


async def _served_models(server: HttpClient | FunctionClient) -> list[str]:
    """None are known of a server that does not list them."""
    try:
        listed = await server.post("/models", None, retries=0)
        return [str(model["id"]) for model in listed["data"]]
    except (Outage, LookupError, TypeError):
        return []


def _draw_tasks(family: TaskFamily, named: TaskSettings, rng: Random, limit: int) -> list[Task]:
    """Training tasks, so that no setting is chosen on the test set, unless only that is named."""
    if named.test and not named.train:
        held_out = family.held_out_tasks("test", rng, limit)
        return rng.sample(held_out, min(limit, len(held_out)))
    tasks: dict[str, Task] = {}
    for _ in range(_DRAWS_FOR_A_TASK * limit):
        task = family.training_task(rng, 1.0)
        tasks[task.id + task.question] = task
        if len(tasks) == limit:
            break
    return list(tasks.values())


def _scored_groups(episodes: Sequence[Episode], size: int) -> Groups:
    groups = (episodes[start : start + size] for start in range(0, len(episodes), size))
    return [[episode for episode in group if episode.score is not None] for group in groups]


def _figures(groups: Groups) -> dict[str, float | None]:
    episodes = [episode for group in groups for episode in group]
    names = "score", "delegation_rate", "critical_steps", "modelled_seconds"
    measures = {name: MEASURES[name] for name in names}
    figures = {name: fmean(map(measure, episodes)) for name, measure in (measures | USAGE).items()}
    ties = [len({episode.score for episode in group}) == 1 for group in groups if len(group) > 1]
    median, slow = np.percentile([episode.orchestrator.latency for episode in episodes], [50, 95])
    return {
        **figures,
        "tied_groups": fmean(ties) if ties else None,
        "latency_median": float(median),
        "latency_p95": float(slow),
    }
