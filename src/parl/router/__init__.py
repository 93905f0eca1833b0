"""A router over frozen specialists, and the annotator of table columns that is built on it."""

from parl.router.annotator import Annotation, Annotator
from parl.router.fusion import AlignmentProjection, RWKVStateFusion
from parl.router.orchestration import FrozenSpecialist, SpecialistRouter, SwarmOrchestrator

__all__ = [
    "AlignmentProjection",
    "Annotation",
    "Annotator",
    "FrozenSpecialist",
    "RWKVStateFusion",
    "SpecialistRouter",
    "SwarmOrchestrator",
]
