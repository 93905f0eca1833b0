"""Answering questions from an export or a run."""

import asyncio
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

from parl.ask.answering import Answer, check_question
from parl.clients.client import HttpClient
from parl.clients.function import FunctionClient
from parl.clients.room import own_share
from parl.config.agents import AgentSettings
from parl.config.context import RunContext, find_run
from parl.config.start import frozen_model
from parl.episode import StopReason, Transcript
from parl.errors import Outage, ParlError
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.rollout.task_episode import run_question
from parl.runs.folder import RunFolder
from parl.runs.settings import flatten
from parl.runs.shipped import folder_of
from parl.serving.finding import exported_run
from parl.serving.manifest import SUBAGENT_FOLDER, Manifest
from parl.serving.models import Api, ExportedModel, check_plain
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.tools import check_context
from parl.tables.collection import Collection
from parl.tables.plain import job_of, plain_script
from parl.tables.plan import Plan
from parl.tables.tool import SHEET, FillTable
from parl.tasks.naming import IN_MEMORY

# A colder one is greedy in effect, and overflows in some servers, for their whole batch.
_LEAST_TEMPERATURE = 1e-5


class Swarm:
    """A trained orchestrator with its sub-agents and tools, which answers many questions at once.

    Make one with `Swarm.load`, and use it from one event loop at a time.

    Example::

        import asyncio, parl

        async def main():
            async with parl.Swarm.load("swarm", tools=["tools.py:stock"]) as swarm:
                reply = await swarm.ask("How many A123 are left?")
                print(reply.answer)

        asyncio.run(main())
    """

    def __init__(self, run: RunContext, subagents: Path | None, api: Api) -> None:
        """Use `load`. `subagents` has their weights, unless only an endpoint does."""
        self._run, self._family = run, family_of(run, with_tasks=False)
        settings, engines = run.settings, EnginePool.of(run, only_answers=True)
        shared = settings.model.model_dump(include=set(AgentSettings.model_fields))
        top = AgentSettings(model=settings.model.name, **shared)
        self._orchestrator = ExportedModel(run.checkpoint, top, api, settings, engines)
        self._subagent = self._orchestrator
        if settings.has_subagents and not settings.subagent.shares_policy:
            self._subagent = ExportedModel(subagents, run.subagent, api, settings, engines)
        self._workers = {
            agent: ExportedModel(_weights_of(agent, run), agent, api, settings, engines)
            for agent in (worker.agent for worker in settings.chat_workers.values())
        }
        self._gate = engines.gate(run)
        self._connected: tuple[asyncio.AbstractEventLoop, EnginePool, AgentLoop] | None = None

    @classmethod
    def load(
        cls,
        export: str | os.PathLike[str],
        *,
        tools: Sequence[Callable[..., Any] | str] = (),
        corpus: str | os.PathLike[str] | None = None,
        environment: Callable[..., Any] | str | None = None,
        endpoint: str | None = None,
        model: str | None = None,
        subagent_endpoint: str | None = None,
        subagent_model: str | None = None,
        api: Api = "vllm",
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Load a trained swarm. A model without an endpoint runs in this process.

        For an export, the only code that runs and the only addresses that are called are those
        given here. A run folder brings the tools, documents and endpoints that its settings name.

        Args:
            export: A folder that `parl export` wrote, a run folder, or `builtin:NAME`.
            tools: The tools that it was trained with: functions, `file.py:function` or `mcp:…`.
            corpus: The documents that it searches and reads.
            environment: What opens one for each question, as the setting `tools.environment`.
            endpoint: The address of a server that has the orchestrator's weights.
            model: Their name on that server. By default, the export's path.
            subagent_endpoint: The address of the sub-agents' server.
            subagent_model: Their model's name there, or on `endpoint` if that is the only server.
            api: "vllm" and "sglang" send token ids. With "chat", the server renders the prompts.
            settings: Changes to the exported settings, by dotted keys or as nested dicts.
        """
        if api not in get_args(Api):
            raise ParlError(f"api must be one of {', '.join(get_args(Api))}, not {api!r}")
        given = {f"{IN_MEMORY}{n}": tool for n, tool in enumerate(tools) if callable(tool)}
        names = [f"{IN_MEMORY}{n}" if callable(tool) else tool for n, tool in enumerate(tools)]
        arguments = {"tools.shared": names, "tools.corpus": corpus and os.fspath(corpus)}
        if callable(environment):
            given[IN_MEMORY], environment = environment, IN_MEMORY
        arguments["tools.environment"] = environment
        changes = flatten(settings or {}) | {
            key: value for key, value in arguments.items() if value
        }
        if RunFolder(folder := folder_of(os.fspath(export))).exists:
            if endpoint or subagent_endpoint:
                raise ParlError(f"a server needs whole weights: parl export {export} --out DIR")
            run = find_run(os.fspath(export), None, changes)
            if not run.checkpoint:
                raise ParlError("only a run of `parl train` can be served")
            return cls(replace(run, given=given), _weights_of(run.subagent, run), api)
        manifest, subagents = Manifest.read(folder), folder / SUBAGENT_FOLDER
        subagent_endpoint = subagent_endpoint or (endpoint if subagent_model else None)
        served_as = manifest.subagent_model or str(subagents)
        servers = {
            "model.endpoint": endpoint,
            "model.name": endpoint and (model or str(folder)),
            "subagent.endpoint": subagent_endpoint,
            "subagent.model": subagent_endpoint and (subagent_model or served_as),
        }
        changes |= {key: value for key, value in servers.items() if value}
        run = exported_run(manifest, changes, folder.resolve())
        if not run.settings.model.endpoint:
            check_plain(folder)
        own = run.settings.subagent
        if run.settings.has_subagents and not (own.endpoint or own.shares_policy):
            check_plain(subagents)
        weights = None if manifest.subagent_model else subagents.resolve()
        return cls(replace(run, given=given), weights, api)

    async def ask(
        self,
        question: str,
        context: Mapping[str, Any] | None = None,
        *,
        temperature: float | None = None,
        seed: int | None = None,
        watch: Callable[[Transcript], None] | None = None,
    ) -> Answer:
        """Answer a question. Cancelling this cancels the sub-agents too.

        Args:
            question: What to ask.
            context: Values for the tools' hidden parameters.
            temperature: The orchestrator's, in place of the setting `eval.temperature`.
            seed: For sampling, in place of the setting `seed`.
            watch: Is given the transcript at the start, and may read it while it grows.

        Raises:
            Outage: A model or a tool is down.
            ParlError: The question cannot be asked, or the episode ended in an error.
        """
        self.check(question, context)
        swarm = self._on_this_loop()
        if temperature is not None:
            if not 0 <= temperature < math.inf:
                raise ParlError(f"the temperature must be 0 or more, not {temperature}")
            temperature = temperature if temperature >= _LEAST_TEMPERATURE else 0.0
            swarm = replace(
                swarm, orchestrator=replace(swarm.orchestrator, temperature=temperature)
            )
        if sheet := (context or {}).get(SHEET):
            swarm = self._for_column(swarm, question, sheet["heading"])
        seed = self._run.settings.seed if seed is None else seed
        with own_share():
            top = await run_question(swarm, self._family, question, seed, watch, context)
        if top.error:
            raise (Outage if top.stop_reason is StopReason.OUTAGE else ParlError)(top.error)
        return Answer.of(top, has_corpus=bool(self._run.settings.tools.corpus))

    def check(self, question: str, context: Mapping[str, Any] | None = None) -> None:
        """Raise what `ask` would for a bad question or context, without asking."""
        check_question(question)
        check_context([*self._family.tools, *self._family.subagent_tools], context or {})

    @property
    def context_names(self) -> list[str]:
        """The hidden parameters that a question's context must fill."""
        tools = *self._family.tools, *self._family.subagent_tools
        return list(dict.fromkeys(name for tool in tools for name in tool.hidden))

    @property
    def documents(self) -> Collection | None:
        """Those from which it makes tables, if it plans them."""
        tools = self._on_this_loop().tools
        return next((tool.collection for tool in tools if isinstance(tool, FillTable)), None)

    @property
    def is_a_programs(self) -> bool:
        """Whether it was trained inside a user's program, and so is served as a chat model."""
        return bool(self._run.settings.program)

    def role_of(self, name: str | None) -> tuple[Role, int]:
        """Give a program's role, by default the lead, and the most tokens in one of its turns."""
        team = self._on_this_loop()
        return team.role_of(name) if name else team.orchestrator, team.budget.turn_tokens

    @property
    def endpoints(self) -> Sequence[HttpClient | FunctionClient]:
        """The clients of the models' servers that are in use, for the server's health."""
        return self._connected[1].clients if self._connected else []

    def has_room_for(self, question: str) -> bool:
        """Whether the question fits the orchestrator's context, as far as is known here."""
        return self._orchestrator.has_room_for(question)

    async def close(self) -> None:
        """Close the connections to endpoints. Leaving `async with` does this."""
        connected, self._connected = self._connected, None
        if connected and connected[0] is asyncio.get_running_loop():
            await connected[1].close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    def _for_column(self, swarm: AgentLoop, question: str, heading: str) -> AgentLoop:
        """A sheet's column is read by the plain loop, unless the orchestrator was adapted to it."""
        job = job_of(heading)
        if job.name.casefold() in map(str.casefold, self._run.adapted_columns):
            return swarm
        script = ScriptedEngine(plain_script({question: Plan(rows="all", columns=[job])}))
        role = Role(script, [tool for tool in swarm.tools if isinstance(tool, FillTable)])
        return AgentLoop(role, None, swarm.budget.lifted(), serves_users=True)

    def _on_this_loop(self) -> AgentLoop:
        running, settings = asyncio.get_running_loop(), self._run.settings
        if not self._connected or self._connected[0] is not running:
            engines = EnginePool.of(self._run)
            runner = RolloutRunner.of(
                settings,
                self._family,
                self._run.subagent,
                lambda agent: self._workers.get(agent, self._subagent).factory(engines),
            )
            top = self._orchestrator.factory(engines)
            swarm = runner.swarm(top, settings.eval.temperature, gate=self._gate)
            self._connected = running, engines, replace(swarm, serves_users=True)
        return self._connected[2]


def _weights_of(agent: AgentSettings, run: RunContext) -> Path | None:
    return None if agent.endpoint else Path(frozen_model(agent.model, run.settings, run.folder))
