"""Credit for each assignment, from the gold cells that it was responsible for.

This one is from no paper: it is our experiment beside theirs.
"""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean, mean
from typing import TYPE_CHECKING

from pydantic import Field, NonNegativeFloat

from parl.episode import Call, Turn
from parl.method.reward import Reward
from parl.runs.settings import Section
from parl.tasks.family import Task
from parl.tasks.scoring import Table
from parl.tasks.scoring.cells import normalise, stands_in
from parl.train.algorithm import Credit, SwarmAlgorithm, check_one_process, local_policy

if TYPE_CHECKING:
    from parl.config.settings import Settings


class SignalSettings(Section, frozen=True):
    credit: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of each assignment's own credit, which is the share of its gold "
        "cells that its reply holds.",
    )


class AssignmentCredit(SwarmAlgorithm):
    """What an assignment earned above the group's mean goes to the tokens that wrote it, and to
    its sub-agent if that learns. Tasks without a gold table get none."""

    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return bool(settings.signal.credit)

    @classmethod
    def check(cls, settings: Settings) -> None:
        check_one_process(settings, "signal.credit")

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        credits = super().credit(task, rewards, advantages)
        if not isinstance(gold := task.answer, Table):
            return credits
        parts = (part for top in credits for part in top.agent.parts if part.subagent)
        baseline = mean([credit_of(part, gold) for part in parts] or [0.0])
        token_texts = local_policy(self.setup).codec.token_texts
        for top in credits:
            subagents = iter(top.subagents)
            for number, turn in enumerate(top.agent.turns):
                for part, span in _spans(turn, token_texts(turn.sampled_ids)):
                    bonus = self.settings.signal.credit * (credit_of(part, gold) - baseline)
                    top.add(number, bonus, span)
                    subagent = next(subagents)
                    for own in range(len(subagent.bonuses)):
                        subagent.add(own, bonus)
        return credits


def credit_of(assignment: Call, gold: Table) -> float:
    """The share of its rows' cells that its reply holds. With no row, it was no use."""
    assert assignment.subagent
    item, prompt = normalise(assignment.item or ""), normalise(assignment.subagent.prompt)
    rows = [row for row in gold.rows if [normalise(row[key]) for key in gold.key] == [item]] or [
        row for row in gold.rows if all(stands_in(row[key], prompt) for key in gold.key)
    ]
    cells = [cell for row in rows for name, cell in row.items() if cell and name not in gold.key]
    given = assignment.subagent.answer if assignment.is_background else assignment.result
    reply = "" if assignment.failed else normalise(given or "")
    return fmean(stands_in(cell, reply) for cell in cells) if cells else 0.0


def _spans(turn: Turn, texts: Sequence[str]) -> Iterator[tuple[Call, slice]]:
    """The tokens of each assignment's item, or else of its prompt."""
    text, ends, at = "".join(texts), list(accumulate(map(len, texts))), 0
    for part in (part for part in turn.parts if part.subagent):
        quoted = json.dumps(part.item or part.arguments["prompt"], ensure_ascii=False)
        if (start := text.find(quoted, at)) < 0:  # a format that does not quote so
            yield part, slice(0)
        else:
            at = start + len(quoted)
            yield part, slice(bisect_right(ends, start + 1), bisect_left(ends, at - 1) + 1)
