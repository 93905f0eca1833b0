"""Training, evaluating and asking a swarm from Python."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl.ask.answering import Answer, Answerer
from parl.config.context import RunContext, find_run, plan_run
from parl.config.recipes import default_recipe, load_settings
from parl.display.progress import watching
from parl.evaluation.held_out import evaluate
from parl.rollout.engine_pool import EnginePool
from parl.runs.folder import RunFolder
from parl.runs.settings import flatten
from parl.tasks.naming import COMMAND, IN_MEMORY, name_for

Function = Callable[..., Any] | str
Tasks = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


class Experiment:
    """Trains, evaluates and asks one swarm, whose settings and results are in a run folder.

    Each argument stands for the setting of the same meaning. Tasks are a file, or rows such as a
    list of dicts or a Hugging Face `Dataset`. A function may be named, as `file.py:function`.

    Args:
        out: The run folder.
        model: The name or folder of the starting model.
        tasks: The training tasks.
        validation_tasks: Those that choose the best checkpoint. By default, held out of `tasks`.
        test_tasks: Those that `evaluate` uses. By default, held out of `tasks`.
        program: Your own agents: `(task, rollout)` gives the answer. A list of words is a command.
        tools: Functions that every agent may call.
        orchestrator_tools: Functions for the orchestrator alone.
        subagent_tools: Functions for the sub-agents alone.
        environment: `(task)` gives a context manager that is open for one episode and its score.
        score: `(task, response)` gives a number, usually from 0 to 1, or a dict of named parts.
        reward_terms: Functions of an `Episode`, or of `(group, update, state)`, whose values are
            added to the reward.
        algorithms: Subclasses of `SwarmAlgorithm`, which change how it samples or learns.
        demonstration: `(task, rng)` yields the orchestrator's turns, for the warm start.
        subagent_demonstration: `(prompt)` yields a sub-agent's turns in those demonstrations.
        callbacks: Functions that get `(step, metrics)` after each update.
        recipe: The settings to start from: a built-in recipe's name, or a TOML file.
        settings: Changes to the recipe, by dotted keys or as nested dicts.

    Example::

        import parl

        def stock(part: str) -> int:
            "How many of a part are left."
            return warehouse[part]

        experiment = parl.Experiment(
            "runs/stock", model="Qwen/Qwen3-0.6B", tasks="tasks.jsonl", tools=[stock]
        )
        experiment.train()
        print(experiment.run("How many A123 are left?").answer)
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        *,
        model: str | os.PathLike[str] | None = None,
        tasks: Tasks | None = None,
        validation_tasks: Tasks | None = None,
        test_tasks: Tasks | None = None,
        program: Function | list[str] | None = None,
        tools: Sequence[Function] = (),
        orchestrator_tools: Sequence[Function] = (),
        subagent_tools: Sequence[Function] = (),
        environment: Function | None = None,
        score: Function | None = None,
        reward_terms: Sequence[Function] = (),
        algorithms: Sequence[Function] = (),
        demonstration: Function | None = None,
        subagent_demonstration: Function | None = None,
        callbacks: Sequence[Function] = (),
        recipe: str | os.PathLike[str] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._out = Path(out)
        self._recipe = os.fspath(recipe) if recipe else None
        self._given: dict[str, Any] = {}
        arguments = {
            "model.name": model,
            "program": COMMAND + shlex.join(map(str, program))
            if isinstance(program, list)
            else program,
            "tasks.train": tasks,
            "tasks.validation": validation_tasks,
            "tasks.test": test_tasks,
            "tools.environment": environment,
            "tasks.score": score,
            "tasks.demonstration": demonstration,
            "tasks.subagent_demonstration": subagent_demonstration,
        }
        lists = {
            "tools.shared": tools,
            "tools.orchestrator": orchestrator_tools,
            "tools.subagent": subagent_tools,
            "reward.own_terms": reward_terms,
            "train.algorithms": algorithms,
            "track.callbacks": callbacks,
        }
        self._changes = {
            key: os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in flatten(settings or {}).items()
        }
        self._changes |= {k: self._name(k, v) for k, v in arguments.items() if v is not None}
        for key, functions in lists.items():
            if functions:
                listed = [functions] if callable(functions) or type(functions) is str else functions
                self._changes[key] = [self._name(key, one) for one in listed]
        if not RunFolder(self._out).exists:
            load_settings(self._recipe, self._changes)  # so that a mistake shows at once
        self._answerer: Answerer | None = None
        self._loaded = ExitStack()

    def train(self, resume: bool = False) -> Path:
        """Train the swarm, and return the best checkpoint, which `from_pretrained` loads.

        Args:
            resume: Go on with the run that is in the folder, if there is one.
        """
        from parl.train.stages import train

        run_context = plan_run("train", self._recipe, self._changes, self._out, resume)
        self.close()
        with watching() as observe:
            train(replace(run_context, given=self._given), observe)
        return run_context.out.checkpoints.find("best")

    def evaluate(self, seed: int = 0) -> dict[str, Any]:
        """Evaluate on the test tasks, and return what `parl eval --json` prints.

        Before training, that is the baselines.
        """
        with watching() as observe:
            return evaluate(self._run_context(), seed, observe).summary()

    def run(self, question: str, context: Mapping[str, Any] | None = None) -> Answer:
        """Answer a question with the best checkpoint, or before training with the model as it is.

        Args:
            question: What to ask.
            context: Values for the tools' hidden parameters, which `tools.context` names.
        """
        if self._answerer is None:
            run_context = self._run_context()
            engines = self._loaded.enter_context(EnginePool.of(run_context, only_answers=True))
            self._answerer = Answerer(run_context, engines)
        return self._answerer.answer(question, context=context)

    def close(self) -> None:
        """Release the models and connections that `run` keeps."""
        self._answerer = None
        self._loaded.close()

    def _run_context(self) -> RunContext:
        if RunFolder(self._out).exists:
            return replace(find_run(str(self._out), None, self._changes), given=self._given)
        recipe = self._recipe or default_recipe(self._changes)
        return RunContext(load_settings(recipe, self._changes), given=self._given)

    def _name(self, key: str, value: Any) -> str:
        """The name that stands for the value in the settings."""
        if isinstance(value, str | os.PathLike):
            return str(value)
        name = name_for(value) if callable(value) else IN_MEMORY + key
        if self._given.get(name, value) is not value:
            name = f"{name}-{len(self._given)}"
        # An iterator would be empty by the time of the evaluation.
        self._given[name] = list(value) if hasattr(value, "__next__") else value
        return name
