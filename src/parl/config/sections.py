"""The settings of training and evaluation, section by section."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from parl.config.agents import KeyVariable, Url
from parl.runs.settings import Section
from parl.tasks.settings import Names
from parl.traits import Trait

# Adam moves a weight by about this much, so finite gradients can never make one overflow.
LearningRate = Annotated[float, Field(gt=0, le=100)]
Processes = Annotated[int, Field(ge=0, le=1024)]


class TrainSettings(Section, frozen=True):
    policy: Annotated[Literal["swarm", "single", "both"], Trait.EXPORTED] = Field(
        default="swarm",
        description="`swarm` trains the orchestrator. `single` trains one agent that works alone, "
        "as a baseline. `both` trains each from the same start.",
    )
    roles: Annotated[Names, Field(min_length=1), Trait.EXPORTED] = Field(
        default=["lead"],
        description="The roles of a `program` that `model` plays, and that learn. The first one "
        "leads. Any other role is the `worker` of its name, or else `subagent`.",
    )
    kinds: Names = Field(
        default_factory=list,
        description="The kinds of task to train and validate on. Each entry is drawn equally "
        "often, so a kind named twice counts double. If empty, all.",
    )
    updates: Annotated[NonNegativeInt, Trait.RESUMABLE] = Field(
        default=100,
        description="Rounds of sampling and learning. With 0, the warm start is the result.",
    )
    tasks: PositiveInt = Field(default=8, description="Tasks in each update.")
    group_size: int = Field(
        default=8, ge=2, description="Episodes for each task, which are compared with each other."
    )
    temperature: PositiveFloat = Field(
        default=1.0,
        description="The temperature for sampling and for the loss. There is no top-p or top-k, "
        "because the loss assumes the whole distribution.",
    )
    learning_rate: LearningRate = Field(
        default=1e-5,
        description="AdamW's peak learning rate. It rises over three updates, and falls linearly.",
    )
    only_tokens: Names = Field(
        default_factory=list,
        description="If not empty, RL changes only the embeddings of the tokens that hold one of "
        "these texts.",
    )
    adam_epsilon: PositiveFloat = Field(
        default=1e-8,
        description="AdamW's epsilon. A larger value keeps tiny, noisy gradients from degrading a "
        "confident model.",
    )
    minibatches: PositiveInt = Field(
        default=1, description="Optimiser steps in each update. Clipping acts only from the second."
    )
    validate_every: PositiveInt = Field(
        default=10, description="Updates between validations. The last update is always validated."
    )
    validation_tasks: PositiveInt = Field(default=14, description="Validation tasks of each kind.")
    checkpoint_every: Annotated[PositiveInt, Trait.HOUSEKEEPING] = Field(
        default=5, description="Updates between checkpoints. A new best is always saved."
    )
    keep_checkpoints: Annotated[PositiveInt, Trait.HOUSEKEEPING] = Field(
        default=3,
        description="How many of the latest checkpoints are kept beside the best, also in a warm "
        "start.",
    )
    task_pool: int = Field(
        default=0,
        ge=0,
        le=1_000_000,
        description="If not 0, training cycles through this many tasks, without a curriculum.",
    )
    modelled_seconds: NonNegativeFloat = Field(
        default=0.0,
        description="If not 0, it replaces `budget.modelled_seconds` in training and validation.",
    )
    algorithms: Annotated[Names, Trait.FUNCTION] = Field(
        default_factory=list,
        description="Your own changes to the algorithm, such as another advantage. Each is a "
        "subclass of `parl.SwarmAlgorithm`, named as `file.py:Class`.",
    )


class EvalSettings(Section, frozen=True):
    tasks: Annotated[PositiveInt, Trait.RESUMABLE] = Field(
        default=140, description="The most test tasks of each kind."
    )
    kinds: Annotated[Names, Trait.RESUMABLE] = Field(
        default_factory=list, description="The kinds of task to evaluate. If empty, all."
    )
    policies: Annotated[Names, Trait.RESUMABLE] = Field(
        default_factory=list,
        description="The policies to evaluate, such as `trained` and `single`. If empty, all.",
    )
    one_at_a_time: Annotated[bool, Trait.RESUMABLE] = Field(
        default=False,
        description="Runs each question alone, with empty caches, to measure how long a user "
        "would wait.",
    )
    temperature: Annotated[NonNegativeFloat, Trait.EXPORTED] = Field(
        default=0.0, description="The temperature for evaluation, validation and `parl run`."
    )


class TrackSettings(Section, frozen=True):
    tensorboard: bool = Field(default=False, description="Also logs the metrics to TensorBoard.")
    wandb: str = Field(
        default="",
        description="A Weights & Biases project, as `PROJECT` or `ENTITY/PROJECT`. It gets the "
        "settings and the metrics.",
    )
    callbacks: Annotated[Names, Trait.FUNCTION] = Field(
        default_factory=list, description="Functions that get each update's `step` and `metrics`."
    )


class SamplerSettings(Section, frozen=True):
    max_sequences: PositiveInt = Field(
        default=128,
        description="The most episodes that run at once, and the most turns in a batch.",
    )
    cache_mb: NonNegativeInt = Field(
        default=0,
        description="Megabytes of KV cache for each of the two roles. 0 is 30% of the free "
        "memory, and at most 2 GiB on a CPU. One full context always fits.",
    )
    drafts: bool = Field(
        default=True,
        description="Drafts tokens from the context when few turns run. It changes the speed, and "
        "not what is sampled.",
    )
    server: Literal["local", "vllm", "sglang"] = Field(
        default="local",
        description="Where the policy is sampled in training: `local`, or on a `vllm` or `sglang` "
        "server.",
    )
    endpoint: Url = Field(default="", description="That server's address.")
    api_key_env: KeyVariable = Field(
        default="PARL_SAMPLER_KEY",
        description="The environment variable that holds that server's key.",
    )

    @model_validator(mode="after")
    def _server_has_an_address(self) -> Self:
        if self.server != "local" and not self.endpoint:
            raise ValueError(f"set endpoint to the address of the {self.server} server")
        return self


class ClusterSettings(Section, frozen=True):
    workers: Annotated[Processes, Trait.HOUSEKEEPING] = Field(
        default=0,
        description="Processes that run episodes. With 0, the run is one process, without Ray.",
    )
    subagent_workers: Annotated[Processes, Trait.HOUSEKEEPING] = Field(
        default=0,
        description="Processes that hold the frozen sub-agents. With 0, each worker holds its own.",
    )
    learners: Annotated[Processes, Trait.HOUSEKEEPING] = Field(
        default=1, gt=0, description="Processes that compute gradients."
    )
    sharded: Annotated[bool, Trait.HOUSEKEEPING] = Field(
        default=False,
        description="Shards the model across the learners (FSDP). It cannot be used with LoRA.",
    )
    staleness: Annotated[int, Trait.RESUMABLE] = Field(
        default=0, ge=0, le=16, description="Updates by which sampling may run ahead of learning."
    )
    address: Annotated[str, Trait.HOUSEKEEPING] = Field(
        default="",
        description="A cluster's `HOST:PORT`. If empty, the one already joined, or a new one on "
        "this machine.",
    )
    cpus: Annotated[PositiveInt, Trait.HOUSEKEEPING] = Field(
        default=1, description="CPU slots and threads for each process."
    )
    gpus: Annotated[float, Trait.HOUSEKEEPING] = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The share of a GPU for each process that holds a model. With 0, all use "
        "`model.device`.",
    )

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        needs = self.subagent_workers, self.learners > 1, self.sharded, self.staleness, self.address
        if any(needs) and not self.workers:
            raise ValueError("set workers to 1 or more, or the run stays in one process")
        if self.learners > 1 and 0 < self.gpus < 1:
            raise ValueError("several learners need a whole GPU each")
        return self


class WarmStartSettings(Section, frozen=True):
    before_rl: bool = Field(
        default=False,
        description="Makes `parl train` begin with supervised learning on demonstrations.",
    )
    updates: PositiveInt = Field(default=200, description="Optimiser steps of the warm start.")
    drill_updates: NonNegativeInt = Field(
        default=0,
        description="Further steps at half the learning rate, on the last stage of the "
        "demonstrations. Those from gold answers then use invented names and fields.",
    )
    opening_updates: NonNegativeInt = Field(
        default=0,
        description="Last steps at a quarter of the learning rate, which mostly teach which tool "
        "to call first.",
    )
    episodes: PositiveInt = Field(default=16, description="Fresh demonstrations in each step.")
    learning_rate: LearningRate = Field(
        default=1e-4,
        description="AdamW's peak learning rate. It rises over the first 2% of the steps, and "
        "falls over the last 60%.",
    )
    checkpoint_every: Annotated[PositiveInt, Trait.HOUSEKEEPING] = Field(
        default=100, description="Steps between checkpoints."
    )

    @property
    def all_updates(self) -> int:
        return self.updates + self.drill_updates + self.opening_updates


class StarterSettings(Section, frozen=True):
    from_scratch: bool = Field(
        default=True,
        description="Builds a new tiny model in the warm start. If false, the packaged starter is "
        "trained further, in its own shape.",
    )
    added_tokens: NonNegativeInt = Field(
        default=0,
        description="How many tokens the packaged starter gains, for the demonstrations' "
        "commonest pieces, such as the calls of new tools.",
    )
    pieces: Literal["phrases", "words"] = Field(
        default="phrases",
        description="The longest piece of text that a token may be. `words` is for questions in "
        "free wording.",
    )
    layers: PositiveInt = Field(default=4, description="Transformer layers.")
    width: PositiveInt = Field(default=128, description="The hidden size.")
    heads: PositiveInt = Field(default=4, description="Attention heads.")
    vocabulary: int = Field(default=768, ge=512, description="The most tokens in the vocabulary.")
    learning_rate: LearningRate = Field(
        default=3e-3,
        description="Replaces `warm_start.learning_rate`, for Muon on the matrices and AdamW on "
        "the rest.",
    )

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the heads")
        if self.added_tokens and self.from_scratch:
            raise ValueError("added_tokens is for a packaged starter: set from_scratch=false")
        return self
