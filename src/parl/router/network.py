"""The whole annotator as one model, and the layout that is needed to build it again."""

import warnings
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from parl.core import Model
from parl.errors import ParlError
from parl.router.columns import END_TOKEN
from parl.router.features import Features
from parl.router.fusion import AlignmentProjection, RWKVStateFusion
from parl.router.labels import Labels
from parl.router.neighbours import Neighbours
from parl.router.orchestration import FrozenSpecialist, SwarmOrchestrator
from parl.router.readers import Primary, Specialist, for_gates
from parl.router.settings import RouterSettings


@dataclass(frozen=True)
class Layout:
    """What the training tables decide."""

    labels: dict[str, list[str]]
    families: list[list[int]]
    capacities: list[int]
    tables_digest: str

    def specialist_names(self) -> list[str]:
        """A number, and the label that is most typical of the family."""
        labels = Labels(self.labels).all
        return [f"{n}:{labels[family[0]][1]}" for n, family in enumerate(self.families, start=1)]


class Prediction(NamedTuple):
    logprobs: Tensor  # (B, labels)
    active: Tensor  # (B, specialists)


class Network(Model):
    """`alone` is a control: the primary at its best before there were specialists."""

    alone_f1: Tensor
    temperature: Tensor  # which turns its log-probs into honest chances

    def __init__(self, settings: RouterSettings, layout: Layout, features: Features) -> None:
        super().__init__()
        self.layout, self.labels, self.features = layout, Labels(layout.labels), features
        heads, size = shape = settings.model.heads, settings.model.head_size
        count = len(self.labels)
        if count > heads * size * size:
            raise ParlError(f"a state is too small for {count} labels; raise model.head_size")
        device = settings.model.device
        primary = Primary(settings, count)
        self.alone = deepcopy(primary).to(device)
        self.register_buffer("alone_f1", torch.zeros(()))
        self.register_buffer("temperature", torch.ones(()))
        self.neighbours = Neighbours(self.labels) if settings.model.table_pass else None
        specialists = [
            FrozenSpecialist(
                Specialist(settings, count, capacity),
                AlignmentProjection(*shape, *shape),
                name,
            )
            for name, capacity in zip(layout.specialist_names(), layout.capacities, strict=True)
        ]
        fusion = RWKVStateFusion(*shape, len(specialists), settings.specialists.fusion)
        with warnings.catch_warnings(action="ignore"):  # about an empty gate, for no specialists
            self.swarm = SwarmOrchestrator(primary, specialists, fusion, heads * size)
        # Every gate starts nearly even, and shut.
        nn.init.zeros_(self.swarm.router.gate.weight)
        nn.init.constant_(self.swarm.router.gate.bias, -0.5)
        self.swarm.to(device)

    @property
    def primary(self) -> Primary:
        assert isinstance(self.swarm.primary, Primary)
        return self.swarm.primary

    @property
    def device(self) -> torch.device:
        return self.alone.embedding.end.device

    def specialist(self, number: int) -> Specialist:
        model = self.swarm.specialists[number].model
        assert isinstance(model, Specialist)
        return model

    def is_own(self, number: int) -> Tensor:
        """1 for each label of that specialist's family."""
        return torch.zeros(len(self.labels)).index_fill(
            0, torch.tensor(self.layout.families[number]), 1
        )

    def keep_if_best_alone(self, macro_f1: float) -> None:
        if macro_f1 >= self.alone_f1:
            self.alone_f1.fill_(macro_f1)
            self.alone.load_state_dict(self.primary.state_dict())
            if self.neighbours:
                self.neighbours.alone_temperature.copy_(self.temperature)

    def in_tables(self, prediction: Prediction, places: Tensor) -> Prediction:
        """After the table pass, which needs whole tables."""
        if not self.neighbours:
            return prediction
        logits = self.neighbours(prediction.logprobs / self.temperature, places) * self.temperature
        return prediction._replace(logprobs=self.labels.log_softmax(logits))

    def forward(self, tokens: Tensor, active: Tensor | None = None) -> Prediction:
        """The gates decide at the end of each column, unless `active` overrules them."""
        swarm, flow = self.swarm, self.primary.begin(tokens)
        if active is None:
            active = swarm.router(for_gates(flow)[:, END_TOKEN]) > swarm.activation_threshold
        state = swarm.fuse(swarm.consult(active, tokens), active)
        return Prediction(self.labels.log_softmax(self.primary.finish(flow, state)), active)
