"""The table pass: each column's labels, corrected by those of the columns before and after it.

It is one mean-field step in a conditional random field over a table's columns.
"""

import torch
from torch import Tensor, nn

from parl.router.labels import Labels
from parl.router.recall import SHARPNESS

_PRIOR_COLUMNS = 2.0  # the weight of the prior, which keeps a few tables from teaching much
_ITERATIONS = 30
_FITTED_COLUMNS = 8192


class Neighbours(nn.Module):
    """Fitted once, and never trained."""

    together: Tensor  # (labels, labels): the row's label is elsewhere in the table
    order: Tensor  # (labels, labels): it comes earlier
    repeat: Tensor  # the same label comes earlier, or later
    alone_temperature: Tensor  # that of the network's control

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self._labels, count = labels, len(labels)
        for name in ("together", "order"):
            self.register_buffer(name, torch.zeros(count, count))
        self.register_buffer("repeat", torch.zeros(2))
        self.register_buffer("alone_temperature", torch.ones(()))

    def fit(self, votes: Tensor, targets: Tensor, places: Tensor) -> None:
        """`votes` are held out, since a model that knows the tables needs no correcting."""
        votes, targets, places = (rows[:_FITTED_COLUMNS] for rows in (votes, targets, places))
        balanced = targets / targets.sum(dim=0).clamp(min=1)
        around = self._around(votes * SHARPNESS, places)
        sharpness = torch.tensor(SHARPNESS)
        weights = [sharpness, self.together, self.order, self.repeat]
        optimizer = torch.optim.LBFGS(
            [weight.requires_grad_() for weight in weights],
            max_iter=_ITERATIONS,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            logprobs = self._labels.log_softmax(votes * sharpness + self._correction(*around))
            size = torch.cat([weight.flatten() for weight in weights[1:]]).square().sum()
            surprise = -(logprobs * balanced).sum() / balanced.sum().clamp(min=1)
            total = surprise + _PRIOR_COLUMNS / len(votes) * size
            total.backward()
            return total

        optimizer.step(loss)
        for weight in weights:
            weight.requires_grad_(False).grad = None

    def forward(self, logits: Tensor, places: Tensor) -> Tensor:
        """Calibrated logits of whole tables' columns, with each one's place in its table."""
        return logits + self._correction(*self._around(logits, places))

    def _around(self, logits: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """How often each label is expected before each column in its table, and after."""
        beliefs = self._labels.log_softmax(logits).exp()
        if "relation" in self._labels.by_task:
            self._labels.split(beliefs)["relation"][places == 0] = 0
        starts = (places == 0).nonzero()[1:, 0]
        tables = beliefs.tensor_split(starts)
        before = torch.cat([table.cumsum(dim=0) - table for table in tables])
        after = torch.cat([table.sum(dim=0) - table.cumsum(dim=0) for table in tables])
        return before, after

    def _correction(self, before: Tensor, after: Tensor) -> Tensor:
        anywhere = (before + after).clamp(max=1)
        before, after = before.clamp(max=1), after.clamp(max=1)
        repeats = self.repeat[0] * before + self.repeat[1] * after
        return anywhere @ self.together + before @ self.order - after @ self.order.T + repeats
