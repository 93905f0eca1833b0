"""The labels of both tasks, side by side along one axis."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Self

import torch
from torch import Tensor

from parl.errors import ParlError
from parl.router.tables import TASKS, Table

MAX_LABELS = 1000


class Labels:
    def __init__(self, by_task: Mapping[str, Sequence[str]]) -> None:
        self.by_task = {task: list(names) for task, names in by_task.items() if names}
        self.all = [(task, name) for task, names in self.by_task.items() for name in names]
        self._sizes = list(map(len, self.by_task.values()))

    @classmethod
    def found_in(cls, tables: Sequence[Table], only: str = "") -> Self:
        """Those to learn: of both tasks, or `only` of one."""
        labels = cls.of(tables, [only] if only else TASKS)
        if not 2 <= len(labels) <= MAX_LABELS:
            kind = only or "label"
            raise ParlError(f"training needs 2 to {MAX_LABELS:,} {kind}s, not {len(labels):,}")
        return labels

    @classmethod
    def of(cls, tables: Sequence[Table], tasks: Iterable[str]) -> Self:
        found = {task: {name for t in tables for name in t.labels.get(task, ())} for task in tasks}
        return cls({task: sorted(names - {""}) for task, names in found.items()})

    def __len__(self) -> int:
        return len(self.all)

    def targets(self, tables: Sequence[Table]) -> Tensor:
        """(columns, labels), with a 1 at each label that a column has."""
        places = {label: place for place, label in enumerate(self.all)}
        targets = torch.zeros(sum(len(table.columns) for table in tables), len(self))
        start = 0
        for table in tables:
            for task, names in table.labels.items():
                for column, name in enumerate(names, start):
                    if (task, name) in places:
                        targets[column, places[task, name]] = 1
            start += len(table.columns)
        return targets

    def split(self, values: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.by_task, values.split(self._sizes, dim=-1), strict=True))

    def log_softmax(self, logits: Tensor) -> Tensor:
        """Within each task."""
        return torch.cat([part.log_softmax(-1) for part in self.split(logits).values()], dim=-1)

    def smoothed(self, targets: Tensor, share: float) -> Tensor:
        parts = self.split(targets).values()
        return torch.cat([part.lerp(part.mean(-1, keepdim=True), share) for part in parts], dim=-1)

    def best(self, logprobs: Tensor) -> dict[str, list[tuple[str, float]]]:
        """For each task, each column's likeliest label with its probability."""
        best = {task: part.exp().max(dim=-1) for task, part in self.split(logprobs).items()}
        return {
            task: [
                (self.by_task[task][i], p) for p, i in zip(*(x.tolist() for x in top), strict=True)
            ]
            for task, top in best.items()
        }


def f1_scores(pairs: Iterable[tuple[str, str]]) -> tuple[float, float]:
    """Macro and micro F1 of (true, predicted). A label counts if it is either at least once."""
    hits, uses = Counter[str](), Counter[str]()
    for true, predicted in pairs:
        uses.update((true, predicted))
        hits[true] += true == predicted
    macro = fmean(2 * hits[label] / count for label, count in uses.items())
    return macro, 2 * hits.total() / uses.total()
