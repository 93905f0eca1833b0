"""The settings of `parl router train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from parl.errors import ParlError
from parl.router.profiles import COMPARISONS, STATISTICS
from parl.runs import migrations
from parl.runs.folder import RunFolder
from parl.runs.settings import Section, build_settings, check_resumable, flatten
from parl.traits import Trait

COMMAND = "router train"
_Share = Annotated[float, Field(ge=0, lt=1)]
_Clip = Annotated[float, Field(gt=0, lt=1)]


class InputSettings(Section, frozen=True):
    encoder: str = "intfloat/e5-small-v2"
    bytes: bool = True
    cells: Annotated[int, Field(gt=0, le=64)] = 5
    size: Annotated[int, Field(ge=8, le=2048)] = 512
    profile: bool = True

    @property
    def profile_size(self) -> int:
        return STATISTICS + COMPARISONS if self.profile else 0

    @model_validator(mode="after")
    def _reads_something(self) -> Self:
        if not (self.encoder or self.bytes):
            raise ValueError("give an encoder, or keep bytes")
        return self


class NetworkSettings(Section, frozen=True):
    heads: Annotated[int, Field(gt=0, le=64)] = 4
    head_size: Annotated[int, Field(ge=4, le=128)] = 32
    layers: Annotated[int, Field(ge=2, le=32)] = 2
    dropout: _Share = 0.2
    table_pass: bool = True
    device: Annotated[str, Trait.HOUSEKEEPING] = "cpu"


class SpecialistSettings(Section, frozen=True):
    count: Annotated[int, Field(ge=0, le=64)] = 8
    epochs: PositiveInt = 3
    recall_weight: PositiveFloat = 20.0
    fusion: Literal["weighted_sum", "gated", "concat_project"] = "concat_project"


class GateSettings(Section, frozen=True):
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 0.03
    most_active: Annotated[float, Field(gt=0, le=1)] = 0.4
    clip_start: _Clip = 0.2
    clip_end: _Clip = 0.1
    critical_weight: PositiveFloat = 3.0
    path_cost: NonNegativeFloat = 0.02


class RouterTrainSettings(Section, frozen=True):
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 0.002
    weight_decay: NonNegativeFloat = 1.0
    self_label: Literal["", "type", "relation"] = ""
    checkpoint_every: Annotated[PositiveInt, Trait.HOUSEKEEPING] = 10


class RouterSettings(Section, frozen=True):
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    input: InputSettings = InputSettings()
    model: NetworkSettings = NetworkSettings()
    specialists: SpecialistSettings = SpecialistSettings()
    gates: GateSettings = GateSettings()
    train: RouterTrainSettings = RouterTrainSettings()


def run_settings(folder: RunFolder, changes: Mapping[str, Any]) -> RouterSettings:
    if (command := folder.manifest().get("command")) != COMMAND:
        raise ParlError(f"{folder.path} was made by `parl {command}`, not `parl {COMMAND}`")
    return build_settings(RouterSettings, migrations.router_settings(folder) | dict(changes))


def settings_for(folder: RunFolder, changes: Mapping[str, Any], resume: bool) -> RouterSettings:
    """A new run's, or a resumed run's own."""
    changes = {k: str(v) if isinstance(v, Path) else v for k, v in flatten(changes).items()}
    if (encoder := changes.get("input.encoder")) and Path(str(encoder)).is_dir():
        changes["input.encoder"] = str(Path(encoder).resolve())
    settings = build_settings(RouterSettings, changes)
    folder.check_usable(COMMAND, resume)
    if not folder.config.exists():
        return settings
    settings = run_settings(folder, changes)
    check_resumable(folder.path, run_settings(folder, {}), settings, "--set")
    return settings
