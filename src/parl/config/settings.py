"""Everything that a recipe can set. Importing this loads no torch, so mistakes show at once."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from parl.config.agents import (
    AgentSettings,
    EndpointSettings,
    JudgeSettings,
    KeyVariable,
    ModelSettings,
    SubagentSettings,
    TeacherSettings,
    Url,
    WorkerName,
    WorkerSettings,
)
from parl.config.builtin import DEFAULT_RECIPE, STARTERS, task_family_of
from parl.method.loss import LossSettings
from parl.method.reward import RewardSettings
from parl.runs.settings import Section
from parl.spending.settings import PaidToolSettings, SpendingSettings
from parl.swarm.budget import Budget
from parl.swarm.delegation import ASSIGN_EACH, BLOCKING, ONE_BY_ONE
from parl.swarm.latency import Latency
from parl.swarm.settings import DECLINE, FILL_TABLE, DelegationSettings, SingleSettings
from parl.tasks.settings import FROM_GOLD, Names, TaskSettings, ToolSettings
from parl.traits import Trait

# Adam moves a weight by about this much, so finite gradients can never make one overflow.
LearningRate = Annotated[float, Field(gt=0, le=100)]
_MOST_PROCESSES = 1024


class MemorySettings(Section, frozen=True):
    admit: Annotated[Literal["none", "all", "learned"], Trait.EXPORTED] = "none"
    cost: NonNegativeFloat = 0.1
    learning_rate: PositiveFloat = 20.0


class LateSubagentSettings(AgentSettings, frozen=True):
    model: Annotated[str, Trait.MODEL] = ""
    from_update: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_a_time(self) -> Self:
        if self.model and not self.from_update:
            raise ValueError("set from_update to the update at which it takes over")
        return self


class SamplerSettings(Section, frozen=True):
    max_sequences: PositiveInt = 128
    cache_mb: NonNegativeInt = 0
    drafts: bool = True
    server: Literal["local", "vllm", "sglang"] = "local"
    endpoint: Url = ""
    api_key_env: KeyVariable = "PARL_SAMPLER_KEY"

    @model_validator(mode="after")
    def _server_has_an_address(self) -> Self:
        if self.server != "local" and not self.endpoint:
            raise ValueError(f"set endpoint to the address of the {self.server} server")
        return self


class ClusterSettings(Section, frozen=True):
    workers: Annotated[int, Field(ge=0, le=_MOST_PROCESSES), Trait.HOUSEKEEPING] = 0
    subagent_workers: Annotated[int, Field(ge=0, le=_MOST_PROCESSES), Trait.HOUSEKEEPING] = 0
    learners: Annotated[int, Field(ge=1, le=_MOST_PROCESSES), Trait.HOUSEKEEPING] = 1
    sharded: Annotated[bool, Trait.HOUSEKEEPING] = False
    staleness: Annotated[int, Field(ge=0, le=16), Trait.RESUMABLE] = 0
    address: Annotated[str, Trait.HOUSEKEEPING] = ""
    cpus: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 1
    gpus: Annotated[float, Field(ge=0, le=1), Trait.HOUSEKEEPING] = 0.0

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        needs = self.subagent_workers, self.learners > 1, self.sharded, self.staleness, self.address
        if any(needs) and not self.workers:
            raise ValueError("set workers to 1 or more, or the run stays in one process")
        if self.learners > 1 and 0 < self.gpus < 1:
            raise ValueError("several learners need a whole GPU each")
        return self


class WarmStartSettings(Section, frozen=True):
    before_rl: bool = False
    updates: PositiveInt = 200
    drill_updates: NonNegativeInt = 0
    opening_updates: NonNegativeInt = 0
    episodes: PositiveInt = 16
    learning_rate: LearningRate = 1e-4
    checkpoint_every: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 100

    @property
    def all_updates(self) -> int:
        return self.updates + self.drill_updates + self.opening_updates


class StarterSettings(Section, frozen=True):
    from_scratch: bool = True
    added_tokens: NonNegativeInt = 0
    pieces: Literal["phrases", "words"] = "phrases"
    layers: PositiveInt = 4
    width: PositiveInt = 128
    heads: PositiveInt = 4
    vocabulary: Annotated[int, Field(ge=512)] = 768
    learning_rate: LearningRate = 3e-3

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the heads")
        if self.added_tokens and self.from_scratch:
            raise ValueError("added_tokens is for a packaged starter: set from_scratch=false")
        return self


class TrainSettings(Section, frozen=True):
    policy: Annotated[Literal["swarm", "single", "both"], Trait.EXPORTED] = "swarm"
    kinds: Names = Field(default_factory=list)
    updates: Annotated[NonNegativeInt, Trait.RESUMABLE] = 100
    tasks: PositiveInt = 8
    group_size: Annotated[int, Field(ge=2)] = 8
    temperature: PositiveFloat = 1.0
    learning_rate: LearningRate = 1e-5
    only_tokens: Names = Field(default_factory=list)
    adam_epsilon: PositiveFloat = 1e-8
    minibatches: PositiveInt = 1
    validate_every: PositiveInt = 10
    validation_tasks: PositiveInt = 14
    checkpoint_every: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 5
    keep_checkpoints: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 3
    task_pool: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    modelled_seconds: NonNegativeFloat = 0.0
    random_steps: list[PositiveInt] = Field(default_factory=list)

    @model_validator(mode="after")
    def _steps_are_a_range(self) -> Self:
        steps = self.random_steps
        if steps and (len(steps) != 2 or steps[0] > steps[1]):
            raise ValueError("random_steps is the lowest and the highest budget, such as [6, 14]")
        return self


class SignalSettings(Section, frozen=True):
    credit: NonNegativeFloat = 0.0
    average: Literal["tokens", "agents"] = "tokens"
    distill: NonNegativeFloat = 0.0
    teacher: Annotated[str, Trait.MODEL] = ""
    subagent_rounds: NonNegativeInt = 0
    fork: Literal["off", "decision", "exits"] = "off"
    labels: Literal["gold", "majority"] = "gold"

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.teacher and not self.distill:
            raise ValueError("a teacher needs a weight: set distill")
        if self.labels == "majority" and (self.credit or (self.distill and not self.teacher)):
            raise ValueError("credit, and distill without a teacher, read the gold answers")
        return self

    def trains_subagents(self, update: int) -> bool:
        """The orchestrator has the first round."""
        return bool(self.subagent_rounds and (update - 1) // self.subagent_rounds % 2)


class EvalSettings(Section, frozen=True):
    tasks: Annotated[PositiveInt, Trait.RESUMABLE] = 140
    kinds: Annotated[Names, Trait.RESUMABLE] = Field(default_factory=list)
    policies: Annotated[Names, Trait.RESUMABLE] = Field(default_factory=list)
    one_at_a_time: Annotated[bool, Trait.RESUMABLE] = False
    temperature: Annotated[NonNegativeFloat, Trait.EXPORTED] = 0.0


class TrackSettings(Section, frozen=True):
    tensorboard: bool = False
    callbacks: Annotated[Names, Trait.FUNCTION] = Field(default_factory=list)


class Settings(Section, frozen=True):
    seed: Annotated[NonNegativeInt, Trait.EXPORTED] = 0
    task_family: Annotated[str, Trait.FUNCTION] = task_family_of(DEFAULT_RECIPE)
    tasks: TaskSettings = TaskSettings()
    tools: ToolSettings = ToolSettings()
    tool: Annotated[dict[str, PaidToolSettings], Trait.HOUSEKEEPING] = Field(default_factory=dict)
    spending: Annotated[SpendingSettings, Trait.HOUSEKEEPING] = SpendingSettings()
    judge: JudgeSettings = JudgeSettings()
    model: ModelSettings = ModelSettings()
    subagent: SubagentSettings = SubagentSettings()
    late_subagent: LateSubagentSettings = LateSubagentSettings()
    worker: dict[WorkerName, WorkerSettings] = Field(default_factory=dict)
    memory: MemorySettings = MemorySettings()
    endpoints: Annotated[EndpointSettings, Trait.HOUSEKEEPING, Trait.EXPORTED] = EndpointSettings()
    delegation: Annotated[DelegationSettings, Trait.EXPORTED] = DelegationSettings()
    single: Annotated[SingleSettings, Trait.EXPORTED] = SingleSettings()
    latency: Annotated[Latency, Trait.EXPORTED] = Latency()
    budget: Annotated[Budget, Trait.EXPORTED] = Budget()
    reward: RewardSettings = RewardSettings()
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

    def subagent_at(self, update: int) -> AgentSettings:
        return self.late_subagent if 0 < self.late_subagent.from_update <= update else self.subagent

    @property
    def subagents(self) -> set[AgentSettings]:
        """Those of any update."""
        return {self.subagent_at(update) for update in (0, self.late_subagent.from_update)}

    @property
    def agent_workers(self) -> dict[str, WorkerSettings]:
        return {name: it for name, it in self.worker.items() if it.kind == "agent"}

    @property
    def chat_workers(self) -> dict[str, WorkerSettings]:
        """Those that need a language model."""
        return {name: it for name, it in self.worker.items() if it.kind in ("agent", "generative")}

    @property
    def table_workers(self) -> dict[str, WorkerSettings]:
        """In the order in which they try a cell. Only a swarm made for tables downloads one."""
        named = {name: it for name, it in self.worker.items() if it.kind != "agent"}
        for_prose = ["span"] * (FILL_TABLE in self.delegation_tools)
        usual = ["lookup", *(["generative"] if self.model.endpoint else for_prose)]
        return named or {kind: WorkerSettings.model_validate({"kind": kind}) for kind in usual}

    @property
    def only_plans(self) -> bool:
        """Whether all that the orchestrator does is to plan tables."""
        return set(self.delegation_tools) == {FILL_TABLE, DECLINE}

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
        """A local model may have been trained without `assign_each`, so it must be asked for."""
        usual = [tool.name for tool in (BLOCKING if self.model.endpoint else ONE_BY_ONE)]
        usual += [FILL_TABLE] if self.model.endpoint and self.tools.corpus else []
        return list(dict.fromkeys(self.delegation.tools)) or usual

    def is_paid(self, worker: WorkerSettings) -> bool:
        """A local worker's price counts in the reward, but nobody is paid."""
        return bool(worker.endpoint or (self.model.endpoint and not worker.model))

    @property
    def has_prices(self) -> bool:
        agents: tuple[ModelSettings | AgentSettings, ...]
        agents = self.model, self.subagent, self.late_subagent, self.teacher, self.judge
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
        if self.subagent.shares_policy and (self.subagent.model or self.late_subagent.from_update):
            raise ValueError("with subagent.shares_policy, no other sub-agents may be named")
        if self.cluster.sharded and self.model.lora_rank:
            raise ValueError("cluster.sharded is for training all weights: set model.lora_rank=0")
        if self.train.only_tokens and (self.model.lora_rank or self.cluster.sharded):
            raise ValueError("train.only_tokens takes no LoRA and no cluster.sharded")
        if self.cluster.staleness and self.sampler.server != "local":
            raise ValueError("a server has one version of the weights: set cluster.staleness=0")
        has_no_model = self.subagent.shares_policy or all(a.endpoint for a in self.frozen_agents)
        if self.cluster.subagent_workers and has_no_model:
            raise ValueError(
                "these sub-agents have no model to load: set cluster.subagent_workers=0"
            )
        if self.model.endpoint and self.model.name in STARTERS:
            raise ValueError("with model.endpoint, set model.name to the name that it serves")
        return self

    @model_validator(mode="after")
    def _signal_can_run(self) -> Self:
        signal, own = self.signal, self.subagent
        if self.cluster.workers and (signal.credit or signal.distill or signal.subagent_rounds):
            raise ValueError(
                "signal.credit, distill and subagent_rounds need one process: set cluster.workers=0"
            )
        has_others = own.model or own.shares_policy or self.late_subagent.from_update
        if self.agent_workers and (has_others or signal.subagent_rounds):
            raise ValueError("with [worker.NAME] tables, no other sub-agents may be named")
        if signal.subagent_rounds and (has_others or self.train.policy == "single"):
            raise ValueError(
                "signal.subagent_rounds trains a copy of the starting model as the sub-agents, "
                "so it needs a swarm that names no others"
            )
        return self
