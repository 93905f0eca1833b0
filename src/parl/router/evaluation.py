"""How well a network labels tables, with its gates and with other ways to choose specialists."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import prod
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from parl.errors import ParlError
from parl.router.columns import Columns
from parl.router.doubt import Doubt, calibration_error
from parl.router.labels import Labels, f1_scores
from parl.router.network import Network, Prediction
from parl.router.tables import Table

Policy = Callable[[Tensor], Prediction]
_AT_ONCE = 256
_TEMPERATURES = [2 ** (power / 4) for power in range(-4, 17)]


def policies(network: Network, rate: float) -> dict[str, Policy]:
    """`random` wakes each specialist with the chance `rate`, and the same ones on every run."""
    count, coins = len(network.swarm.specialists), torch.Generator().manual_seed(0)

    def by_chance(chance: float) -> Policy:
        def choose(tokens: Tensor) -> Prediction:
            active = torch.rand(len(tokens), count, generator=coins) < chance
            return network.forward(tokens, active.to(tokens.device))

        return choose

    def alone(tokens: Tensor) -> Prediction:
        nobody = tokens.new_zeros(len(tokens), count).bool()
        logits = network.alone(tokens)
        if network.neighbours:  # which expects logits at the network's temperature
            logits = logits * (network.temperature / network.neighbours.alone_temperature)
        return Prediction(network.labels.log_softmax(logits), nobody)

    return {"routed": network, "primary": alone, "all": by_chance(1), "random": by_chance(rate)}


def predict(network: Network, columns: Columns, policy: Policy | None = None) -> Prediction:
    return network.in_tables(predict_each(network, columns, policy), columns.places)


@torch.no_grad()
def predict_each(network: Network, columns: Columns, policy: Policy | None = None) -> Prediction:
    """Before the table pass."""
    network.eval()
    parts = [
        (policy or network)(columns[start : start + _AT_ONCE].tokens().to(network.device))
        for start in range(0, len(columns), _AT_ONCE)
    ]
    return Prediction._make(torch.cat(part).cpu() for part in zip(*parts, strict=True))


class Exam:
    """Labelled tables. All their columns are predicted, and those that have a label count."""

    def __init__(self, tables: Sequence[Table], columns: Columns, labels: Labels) -> None:
        self._labels = labels
        truth = [
            {task: table.labels[task][n] for task in labels.by_task.keys() & table.labels.keys()}
            for table in tables
            for n in range(len(table.columns))
        ]
        domains = [table.domain for table in tables for _ in table.columns]
        rows = [row for row, own in enumerate(truth) if any(own.values())]
        self.truth, self.domains = [truth[r] for r in rows], [domains[r] for r in rows]
        self.columns, self._rows = columns, torch.tensor(rows)
        self._targets = labels.targets(tables)[rows]

    def best_temperature(self, prediction: Prediction) -> float:
        """The one under which the true labels are likeliest (Guo et al., 2017)."""

        def likelihood(temperature: float) -> float:
            logprobs = self._labels.log_softmax(prediction.logprobs[self._rows] / temperature)
            return float((logprobs * self._targets).sum())

        return max(_TEMPERATURES, key=likelihood)

    def marks(self, prediction: Prediction) -> dict[str, float]:
        """With both tasks, the F1 scores are the means of the two."""
        scores = []
        for task, best in self._labels.best(prediction.logprobs[self._rows]).items():
            answers = zip(self.truth, best, strict=True)
            if pairs := [(own[task], label) for own, (label, _) in answers if own.get(task)]:
                scores.append(f1_scores(pairs))
        macro, micro = map(fmean, zip(*scores, strict=True))
        active = prediction.active[self._rows].sum(dim=1).float().mean().item()
        return {"macro_f1": macro, "micro_f1": micro, "active_specialists": active}

    def calibration(self, network: Network, prediction: Prediction) -> dict[str, float | None]:
        """A column is right if all its known labels are."""
        best = self._labels.best(
            self._labels.log_softmax(prediction.logprobs[self._rows] / network.temperature)
        )
        judged = [
            [(best[task][row], label) for task, label in own.items() if label]
            for row, own in enumerate(self.truth)
        ]
        confidence = torch.tensor([prod(chance for (_, chance), _ in own) for own in judged])
        is_right = torch.tensor([all(given == true for (given, _), true in own) for own in judged])
        is_unsure = Doubt(network).is_unsure(self.columns[self._rows], confidence)

        def accuracy(rows: Tensor) -> float | None:
            return float(is_right[rows].float().mean()) if rows.any() else None

        return {
            "error": calibration_error(confidence, is_right),
            "unsure": float(is_unsure.float().mean()),
            "accuracy_when_sure": accuracy(~is_unsure),
            "accuracy_when_unsure": accuracy(is_unsure),
        }

    def summary(self, network: Network) -> dict[str, Any]:
        routed = predict(network, self.columns)
        usage = routed.active[self._rows].float()
        marks = {
            name: self.marks(predict(network, self.columns, policy))
            for name, policy in policies(network, usage.mean().nan_to_num().item()).items()
        }
        rows = defaultdict(list)
        for row, domain in enumerate(self.domains):
            rows[domain].append(row)
        return marks["routed"] | {
            "primary_macro_f1": marks["primary"]["macro_f1"],
            "specialists": usage.shape[1],
            "columns": len(usage),
            "policies": marks,
            "calibration": self.calibration(network, routed),
            "usage": usage.mean(dim=0).tolist(),
            "usage_by_domain": {d: usage[rows[d]].mean(dim=0).tolist() for d in sorted(rows) if d},
            "families": [
                [self._labels.all[label][1] for label in family]
                for family in network.layout.families
            ],
        }


def check_known(tables: Sequence[Table], labels: Labels, name: str) -> None:
    given = {(task, n) for table in tables for task, names in table.labels.items() for n in names}
    if given.isdisjoint(labels.all):
        tasks = " and ".join(f"{task}s" for task in labels.by_task)
        raise ParlError(f"{name} has none of the {tasks} that the model learns from its tables")
