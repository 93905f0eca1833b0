"""The settings of `parl rl`, whose defaults depend on the algorithm and the environment."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from parl.errors import ParlError
from parl.runs.settings import build_settings, nearest, read_toml
from parl.traits import Trait

DISCRETE_ONLY = ("PolicyGradient", "DQN", "DDQN", "PQN", "A2C", "GA3C", "IMPALA")
CONTINUOUS_ONLY = ("DDPG", "TD3", "SAC", "CQL")
ALGORITHMS = (*DISCRETE_ONLY, "PPO", *CONTINUOUS_ONLY, "ES")
_DEFAULTS = Path(__file__).parent.parent / "recipes" / "rl" / "defaults.toml"
_SAME_DEFAULTS = {"DDQN": "DQN", "TD3": "DDPG"}

_Share = Annotated[float, Field(ge=0, le=1)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class RlSettings(BaseModel, frozen=True, extra="forbid"):
    """A value given here stands only for the algorithms that do not take the setting."""

    seed: Annotated[int, Field(ge=0, lt=2**63)]
    steps: Annotated[NonNegativeInt, Trait.RESUMABLE]
    weights: str
    device: Annotated[str, Trait.HOUSEKEEPING]
    threads: Annotated[NonNegativeInt, Trait.HOUSEKEEPING]
    envpool: Annotated[bool, Trait.HOUSEKEEPING]
    checkpoint_seconds: Annotated[_Amount, Trait.HOUSEKEEPING]
    target: Annotated[float, Field(gt=-math.inf), Trait.RESUMABLE]
    eval_episodes: Annotated[int, Field(gt=0, le=1000)]
    eval_every: PositiveInt
    activation: Literal["tanh", "relu"]
    hidden: Annotated[list[PositiveInt], Field(min_length=1)]
    lr: _Positive
    actors: Annotated[NonNegativeInt, Trait.RESUMABLE] = 0
    envs: Annotated[int, Field(gt=0, le=10_000)] = 1
    horizon: PositiveInt = 1
    gamma: _Share = 1.0
    lam: _Share = 1.0
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 1
    entropy: _Amount = 0.0
    clip: _Positive = 1.0
    normalize: bool = False
    epsilon: _Share = 0.0
    explore: Annotated[float, Field(gt=0, le=1)] = 1.0
    memory: PositiveInt = 1
    save_memory: Annotated[bool, Trait.HOUSEKEEPING] = False
    warm_up: NonNegativeInt = 0
    updates_per_step: _Positive = 1.0
    sync_every: PositiveInt = 1
    tau: _Share = 1.0
    noise: _Amount = 0.0
    alpha: _Amount = 0.0
    data: Annotated[str, Trait.MOVABLE] = ""
    conservatism: _Amount = 0.0
    imitate: NonNegativeInt = 0
    pairs: PositiveInt = 1
    sigma: _Positive = 1.0


def find_algorithm(name: str) -> str:
    by_spelling = {algorithm.lower(): algorithm for algorithm in ALGORITHMS}
    by_spelling["pg"] = "PolicyGradient"
    if algorithm := by_spelling.get(name.lower().replace("-", "").replace("_", "")):
        return algorithm
    raise ParlError(f"there is no algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")


def choose_settings(
    algorithm: str, changes: Mapping[str, Any], continuous: bool = False, images: bool = False
) -> RlSettings:
    defaults = read_toml(_DEFAULTS)
    tables = [defaults["all"], defaults[_SAME_DEFAULTS.get(algorithm, algorithm)]]
    kinds = ["control"] * continuous + ["images"] * images
    tables += [table.get(kind, {}) for kind in kinds for table in tables]
    values = {k: v for table in tables for k, v in table.items() if not isinstance(v, dict)}
    for key in changes.keys() - values.keys():
        hint = "" if key in RlSettings.model_fields else f"; did you mean {nearest(key, values)!r}?"
        raise ParlError(f"{algorithm} has no setting {key!r}{hint}")
    return build_settings(RlSettings, values | dict(changes))
