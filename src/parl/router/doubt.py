"""When the annotator says that it is unsure, and how well its confidence matches its hits."""

import torch
from torch import Tensor

from parl.router.columns import Columns
from parl.router.network import Network

LEAST_CONFIDENCE = 0.5
_STRANGEST_SHARE = 0.02  # of the remembered columns, which would themselves count as strange
_SAMPLED = 1024
_BINS = 10


class Doubt:
    """Confidence is calibrated on columns that have one of the labels, and can be high on one that
    has none. So a column that is unlike all those which the specialists remember is unsure too."""

    def __init__(self, network: Network) -> None:
        recalls = (network.specialist(n).recall for n in range(len(network.layout.families)))
        remembered = [recall.columns().cpu() for recall in recalls]
        self._known = torch.cat(remembered).unique(dim=0) if remembered else torch.zeros(0, 0)
        self._least_likeness = -1.0
        if len(self._known) > 1:
            some = self._known[:: max(len(self._known) // _SAMPLED, 1)]
            nearest_other = (some @ self._known.T).topk(2).values[:, 1]
            self._least_likeness = float(nearest_other.quantile(_STRANGEST_SHARE))

    def is_unsure(self, columns: Columns, confidence: Tensor) -> Tensor:
        return (confidence < LEAST_CONFIDENCE) | self.is_strange(columns)

    def is_strange(self, columns: Columns) -> Tensor:
        if not len(self._known):
            return torch.zeros(len(columns), dtype=torch.bool)
        ends = torch.nn.functional.normalize(columns.cells.mean(dim=1))
        likeness = torch.cat([(part @ self._known.T).amax(dim=1) for part in ends.split(_SAMPLED)])
        return likeness < self._least_likeness


def calibration_error(confidence: Tensor, is_right: Tensor) -> float:
    """The mean gap between confidence and accuracy, over ten equal bins (Guo et al., 2017)."""
    bins = (confidence * _BINS).long().clamp(max=_BINS - 1)
    gaps = torch.zeros(_BINS).index_add(0, bins, confidence - is_right.float())
    return float(gaps.abs().sum() / len(confidence))
