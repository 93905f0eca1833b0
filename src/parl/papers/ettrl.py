"""ETTRL: learning without gold answers. A group's majority for each cell is the label."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from parl.method.reward import Reward
from parl.rollout.groups import Group
from parl.runs.settings import Section
from parl.tasks.scoring.cells import canonical
from parl.tasks.scoring.markdown import heading_key, written_table
from parl.train.algorithm import SwarmAlgorithm

if TYPE_CHECKING:
    from parl.config.settings import Settings

Cells = dict[tuple[str, str], str]  # by row and column


class SignalSettings(Section, frozen=True):
    labels: Literal["gold", "majority"] = Field(
        default="gold",
        description="With `majority`, training tasks need no answers: each episode is scored "
        "against what most of its group answered (ETTRL).",
    )


class MajorityLabels(SwarmAlgorithm):
    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return settings.signal.labels == "majority"

    @classmethod
    def check(cls, settings: Settings) -> None:
        signal = settings.signal
        if signal.credit or (signal.distill and not signal.teacher):
            raise ValueError("signal.credit, and distill without a teacher, read the gold answers")

    def rewards(self, group: Group, progress: float, update: int) -> list[Reward]:
        """The episodes themselves keep their scores against any gold, for the logs."""
        scores = majority_scores([episode.orchestrator.answer for episode in group])
        pairs = zip(group, scores, strict=True)
        labelled = Group(group.task, (replace(episode, score=score) for episode, score in pairs))
        return super().rewards(labelled, progress, update)


def majority_scores(answers: Sequence[str | None]) -> list[float]:
    """Each answer's F1 against the cells that at least two agree on, and more than on any other
    value or on leaving the cell out. Episodes that gave no answer have no vote."""
    given = [_cells(answer or "") for answer in answers]
    voters, labels = list(filter(None, given)), Cells()
    for place in {place for cells in voters for place in cells}:
        (value, votes), *second = Counter(cells.get(place) for cells in voters).most_common(2)
        if value is not None and votes > max([1, *(count for _, count in second)]):
            labels[place] = value
    return [2 * len(own.items() & labels.items()) / max(len(own) + len(labels), 1) for own in given]


def _cells(answer: str) -> Cells:
    if not (table := written_table(answer)):
        return {("", ""): canonical(answer)} if answer.strip() else {}
    return {
        (canonical(key), heading_key(column)): canonical(value)
        for key, *values in reversed(table.rows)
        for column, value in zip(table.columns[1:], values, strict=True)
        if value
    }
