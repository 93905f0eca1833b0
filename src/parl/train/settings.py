"""Everything that a recipe can set. Importing this loads no torch, so mistakes show at once."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from parl.method.loss import LossSettings
from parl.method.reward import RewardSettings
from parl.swarm.budget import Budget

STARTER = "starter"


class Section(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class ModelSettings(Section, frozen=True):
    name: Annotated[str, Field(min_length=1)] = STARTER
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    lora_rank: NonNegativeInt = 0
    context_length: PositiveInt = 8192
    microbatch_tokens: PositiveInt = 1024
    activation_checkpointing: Literal["auto", "on", "off"] = "auto"


class SubagentSettings(Section, frozen=True):
    model: str = ""
    temperature: NonNegativeFloat = 0.0


class SamplerSettings(Section, frozen=True):
    max_sequences: PositiveInt = 128
    cache_mb: PositiveInt = 2048


class WarmStartSettings(Section, frozen=True):
    before_rl: bool = False
    updates: PositiveInt = 200
    episodes: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-4
    checkpoint_every: PositiveInt = 100


class StarterSettings(Section, frozen=True):
    layers: PositiveInt = 4
    width: PositiveInt = 128
    heads: PositiveInt = 4
    vocabulary: Annotated[int, Field(ge=512)] = 768
    learning_rate: PositiveFloat = 3e-3

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the heads")
        return self


class TrainSettings(Section, frozen=True):
    updates: PositiveInt = 100
    tasks: PositiveInt = 8
    group_size: Annotated[int, Field(ge=2)] = 8
    temperature: PositiveFloat = 1.0
    learning_rate: PositiveFloat = 1e-5
    adam_epsilon: PositiveFloat = 1e-8
    minibatches: PositiveInt = 1
    validate_every: PositiveInt = 10
    validation_tasks: PositiveInt = 14
    checkpoint_every: PositiveInt = 5
    keep_checkpoints: PositiveInt = 3


class EvalSettings(Section, frozen=True):
    tasks: PositiveInt = 140
    temperature: NonNegativeFloat = 0.0


class Settings(Section, frozen=True):
    seed: NonNegativeInt = 0
    task_family: str = "parl.tasks.geo:geo"
    model: ModelSettings = ModelSettings()
    subagent: SubagentSettings = SubagentSettings()
    budget: Budget = Budget()
    reward: RewardSettings = RewardSettings()
    loss: LossSettings = LossSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    sampler: SamplerSettings = SamplerSettings()
    warm_start: WarmStartSettings = WarmStartSettings()
    starter: StarterSettings = StarterSettings()
