"""Everything that a recipe can set. Importing this loads no torch, so mistakes show at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from parl import papers
from parl.config import sections
from parl.config.agents import (
    AgentSettings,
    EndpointSettings,
    JudgeSettings,
    ModelRef,
    ModelSettings,
    SubagentSettings,
    TeacherSettings,
    WorkerName,
    WorkerSettings,
)
from parl.config.builtin import DEFAULT_RECIPE, STARTERS, task_family_of
from parl.config.sections import (
    ClusterSettings,
    EvalSettings,
    SamplerSettings,
    StarterSettings,
    TrackSettings,
    WarmStartSettings,
)
from parl.method.loss import LossSettings
from parl.runs.settings import Section
from parl.spending.settings import PaidToolSettings, SpendingSettings
from parl.swarm.budget import Budget
from parl.swarm.delegation import ASSIGN_EACH, BLOCKING, ONE_BY_ONE
from parl.swarm.latency import Latency
from parl.swarm.settings import DECLINE, FILL_TABLE, DelegationSettings, SingleSettings
from parl.tasks.settings import FROM_GOLD, TaskSettings, ToolSettings
from parl.traits import Trait

if TYPE_CHECKING:
    from parl.train.algorithm import SwarmAlgorithm


class TrainSettings(papers.TrainSettings, sections.TrainSettings, frozen=True):
    pass


class SignalSettings(papers.SignalSettings, frozen=True):
    fork: Literal["off", "decision", "exits"] = Field(
        default="off",
        description="Makes a group's later episodes branch off its first one. With `decision`, "
        "half of them choose otherwise whether to delegate. With `exits`, they must answer early "
        "(S-GRPO).",
    )


class Settings(Section, frozen=True):
    seed: Annotated[NonNegativeInt, Trait.EXPORTED] = Field(
        default=0, description="Seeds the tasks, the sampling and any new weights."
    )
    task_family: Annotated[str, Trait.FUNCTION] = Field(
        default=task_family_of(DEFAULT_RECIPE),
        description="A function that gives generated tasks with their tools and score. The "
        "default is none if `program`, `model.endpoint`, `tasks.*` or `tools.*` is set. If you "
        "name a family too, your tasks replace its tasks and your tools are added.",
    )
    program: Annotated[str, Trait.FUNCTION] = Field(
        default="",
        description="Your own program, which then drives the agents: a function of `(task, "
        "rollout)`, or `command:` and a command line.",
    )
    tasks: TaskSettings = TaskSettings()
    tools: ToolSettings = ToolSettings()
    tool: Annotated[dict[str, PaidToolSettings], Trait.HOUSEKEEPING] = Field(default_factory=dict)
    spending: Annotated[SpendingSettings, Trait.HOUSEKEEPING] = SpendingSettings()
    judge: JudgeSettings = JudgeSettings()
    model: ModelSettings = ModelSettings()
    subagent: SubagentSettings = SubagentSettings()
    late_subagent: papers.LateSubagentSettings = papers.LateSubagentSettings()
    worker: dict[WorkerName, WorkerSettings] = Field(default_factory=dict)
    memory: papers.MemorySettings = papers.MemorySettings()
    endpoints: Annotated[EndpointSettings, Trait.HOUSEKEEPING, Trait.EXPORTED] = EndpointSettings()
    delegation: Annotated[DelegationSettings, Trait.EXPORTED] = DelegationSettings()
    single: Annotated[SingleSettings, Trait.EXPORTED] = SingleSettings()
    latency: Annotated[Latency, Trait.EXPORTED] = Latency()
    budget: Annotated[Budget, Trait.EXPORTED] = Budget()
    reward: papers.RewardSettings = papers.RewardSettings()
    loss: LossSettings = LossSettings()
    signal: SignalSettings = SignalSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    track: Annotated[TrackSettings, Trait.HOUSEKEEPING] = TrackSettings()
    sampler: Annotated[SamplerSettings, Trait.HOUSEKEEPING] = SamplerSettings()
    cluster: ClusterSettings = ClusterSettings()
    warm_start: WarmStartSettings = WarmStartSettings()
    teacher: TeacherSettings = TeacherSettings()
    starter: StarterSettings = StarterSettings()

    @property
    def variants(self) -> list[type["SwarmAlgorithm"]]:
        """The related papers' algorithms that these settings choose."""
        return [algorithm for algorithm in papers.ALGORITHMS if algorithm.is_chosen(self)]

    def for_one_agent(self, start_model: str) -> Self:
        """The same RL for the single agent, the baseline."""
        fork = "off" if self.signal.fork == "decision" else self.signal.fork
        changes = {
            "train": {"policy": "single"},
            "signal": {"subagent_rounds": 0, "fork": fork},
            "warm_start": {"before_rl": False},
            "model": {"name": start_model},
        }
        own = {name: getattr(self, name).model_copy(update=changes[name]) for name in changes}
        return self.model_copy(update=own)

    def subagent_at(self, update: int) -> AgentSettings:
        return self.late_subagent if self.late_subagent.has_taken_over(update) else self.subagent

    def subagent_of(self, checkpoint: Path) -> AgentSettings:
        """The sub-agents that the checkpoint was trained with."""
        if trained := self.signal.trained_subagents(checkpoint):
            return self.subagent.model_copy(update={"model": trained})
        return self.subagent_at(int(checkpoint.name.removeprefix("step-")))

    @property
    def names_subagents(self) -> bool:
        """Whether any are other than a frozen copy of the starting model."""
        own = self.subagent
        return bool(own.model or own.shares_policy or self.late_subagent.from_update)

    @property
    def subagents(self) -> set[AgentSettings]:
        """Those of any update."""
        return {self.subagent_at(update) for update in (0, self.late_subagent.from_update)}

    @property
    def agent_workers(self) -> dict[str, WorkerSettings]:
        return {name: own for name, own in self.worker.items() if own.kind == "agent"}

    @property
    def chat_workers(self) -> dict[str, WorkerSettings]:
        """Those that need a language model."""
        kinds = "agent", "generative"
        return {name: own for name, own in self.worker.items() if own.kind in kinds}

    @property
    def table_workers(self) -> dict[str, WorkerSettings]:
        """In the order in which they try a cell. Only a swarm made for tables downloads one."""
        named = {name: own for name, own in self.worker.items() if own.kind != "agent"}
        for_prose = ["span"] * (FILL_TABLE in self.delegation_tools)
        usual = ["lookup", *(["generative"] if self.model.endpoint else for_prose)]
        return named or {kind: WorkerSettings.model_validate({"kind": kind}) for kind in usual}

    @property
    def only_plans(self) -> bool:
        """Whether all that the orchestrator does is to plan tables."""
        return set(self.delegation_tools) == {FILL_TABLE, DECLINE}

    @property
    def is_plain_chat(self) -> bool:
        """Whether the model only answers, with no tools and no sub-agents."""
        tools = self.tools
        named = tools.shared, tools.orchestrator, tools.subagent, tools.environment, tools.corpus
        return not (self.task_family or self.program or self.budget.subagents or any(named))

    @property
    def has_subagents(self) -> bool:
        """Whether `subagent` is given any work."""
        assigns = set(self.delegation_tools) - {FILL_TABLE, DECLINE}
        reads_prose = self.model.endpoint and not self.worker  # as the default generative worker
        return bool(assigns or reads_prose) and not self.agent_workers

    @property
    def frozen_agents(self) -> set[AgentSettings]:
        """All that may be given a task."""
        workers = {worker.agent for worker in self.chat_workers.values()}
        return workers | self.subagents if self.has_subagents else workers

    @property
    def delegation_tools(self) -> list[str]:
        """The starter and the default family's demonstrations know no `assign_each`."""
        as_starter = self.task_family == task_family_of(DEFAULT_RECIPE) and not self.model.endpoint
        usual = [tool.name for tool in (ONE_BY_ONE if as_starter else BLOCKING)]
        usual += [FILL_TABLE] if self.model.endpoint and self.tools.corpus else []
        return list(dict.fromkeys(self.delegation.tools)) or usual

    def is_paid(self, worker: WorkerSettings) -> bool:
        """A local worker's price counts in the reward, but nobody is paid."""
        return bool(worker.endpoint or (self.model.endpoint and not worker.model))

    @property
    def has_prices(self) -> bool:
        roles = self.model, self.subagent, self.late_subagent, self.teacher, self.judge
        return self.pays_for(*roles)

    def pays_for(self, *agents: ModelRef) -> bool:
        """Whether any of these, a worker or a tool has a price that is paid."""
        agents = (*agents, *filter(self.is_paid, self.chat_workers.values()))
        is_metered = any(agent.input_price or agent.output_price for agent in agents)
        return is_metered or any(paid.price for paid in self.tool.values())

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.judge.endpoint and self.tasks.score:
            raise ValueError("give tasks.score or a judge, not both")
        has_waves = self.single.notes != "off" and not self.tools.calls_per_turn
        fans_out = has_waves and ASSIGN_EACH.name in self.delegation_tools
        if self.tasks.demonstration == FROM_GOLD and not fans_out:
            raise ValueError(
                "demonstrations from the gold answers need assign_each in delegation.tools, "
                "single.notes, and no tools.calls_per_turn"
            )
        if self.judge.rubric and not self.judge.endpoint:
            raise ValueError("a rubric needs judge.endpoint and judge.model")
        if self.spending.cap and not self.has_prices:
            raise ValueError("nothing has a price, so spending.cap would never be reached")
        if self.sampler.server == "vllm" and not self.model.lora_rank:
            raise ValueError("vLLM takes new weights as an adapter only: set model.lora_rank")
        if self.subagent.shares_policy and self.subagent.model:
            raise ValueError("with subagent.shares_policy, no other sub-agents may be named")
        if self.cluster.sharded and self.model.lora_rank:
            raise ValueError("cluster.sharded is for training all weights: set model.lora_rank=0")
        if self.train.only_tokens and (self.model.lora_rank or self.cluster.sharded):
            raise ValueError("train.only_tokens takes no LoRA and no cluster.sharded")
        if self.cluster.staleness and self.sampler.server != "local" and not self.model.lora_rank:
            raise ValueError(
                "a server has one version of the whole weights: set model.lora_rank, "
                "or cluster.staleness=0"
            )
        has_no_model = self.subagent.shares_policy or all(a.endpoint for a in self.frozen_agents)
        if self.cluster.subagent_workers and has_no_model:
            raise ValueError(
                "these sub-agents have no model to load: set cluster.subagent_workers=0"
            )
        if self.model.endpoint and self.model.name in STARTERS:
            raise ValueError("with model.endpoint, set model.name to the name that it serves")
        if self.agent_workers and self.names_subagents:
            raise ValueError("with [worker.NAME] tables, no other sub-agents may be named")
        if self.program:
            self._check_fits_a_program()
        for algorithm in self.variants:
            algorithm.check(self)
        return self

    def _check_fits_a_program(self) -> None:
        tools = self.tools
        of_our_loop = {
            "tools": tools.shared or tools.orchestrator or tools.subagent or tools.corpus,
            "tasks.system_prompt": self.tasks.system_prompt,
            "tasks.demonstration": self.tasks.demonstration,
            "train.policy": self.train.policy != "swarm",
            "signal.fork": self.signal.fork != "off",
            "memory.admit": self.memory.admit != "none",
        }
        for key in filter(of_our_loop.get, of_our_loop):
            raise ValueError(f"a program has its own loop, prompts and tools, so it takes no {key}")
