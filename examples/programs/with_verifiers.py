"""Trains a model on a verifiers environment, which runs its own harness and gives the reward.

python examples/programs/with_verifiers.py ENV.toml --model NAME --out RUN [--set KEY=VALUE]

ENV.toml has the table `env` of verifiers' own configs. It was written for verifiers 0.4.0.
"""

import argparse
import os
import tomllib
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from verifiers.v1.clients import ModelContext
from verifiers.v1.configs.client import EvalClientConfig
from verifiers.v1.utils.loaders import load_environment, resolve_env_config

import parl
from parl.config.recipes import typed_overrides


def from_verifiers(env: dict[str, Any], most_tasks: int = 10_000) -> dict[str, Any]:
    """The arguments of `parl.Experiment` that stand for the environment."""
    config = resolve_env_config(env)
    tasks = list(load_environment(config).taskset.take(most_tasks))

    async def program(task: parl.Task, rollout: parl.Rollout) -> str:
        variable = f"PARL_{id(rollout)}_KEY"  # verifiers reads a key only from the environment
        client = EvalClientConfig(base_url=rollout.url("lead"), api_key_var=variable)
        os.environ[variable], own = rollout.key, load_environment(config)
        try:
            async with own.serving():
                episode = await own.run_episode(tasks[int(task.id)], ModelContext("lead", client))
        finally:
            del os.environ[variable]
        if not episode.ok:
            errors = [*episode.errors, *(error for one in episode.traces for error in one.errors)]
            raise RuntimeError("; ".join(error.message for error in errors))
        rollout.environment["reward"] = episode.traces[-1].reward
        return episode.traces[-1].last_reply

    def score(task: parl.Task, response: str, environment: dict[str, float]) -> float:
        return environment.get("reward", 0.0)

    return {
        "tasks": [
            {"id": n, "question": str(task.data.prompt or n)} for n, task in enumerate(tasks)
        ],
        "program": program,
        "environment": lambda task: nullcontext({}),  # which carries the reward to the score
        "score": score,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    work = from_verifiers(tomllib.loads(options.config.read_text(encoding="utf-8"))["env"])
    settings = typed_overrides(options.set)
    experiment = parl.Experiment(options.out, model=options.model, settings=settings, **work)
    print(experiment.train(resume=True))


if __name__ == "__main__":
    main()
