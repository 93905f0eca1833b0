"""Credit for each assignment, from the gold cells that it was responsible for."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, mean

from parl.episode import Call, Episode, Turn
from parl.models.sequences import Bonuses
from parl.tasks.family import Task
from parl.tasks.scoring import Table
from parl.tasks.scoring.cells import normalise, stands_in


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


@dataclass(frozen=True)
class AssignmentCredit:
    """What an assignment earned above the group's mean goes to the tokens that wrote it, and to
    its sub-agent if that learns. Tasks without a gold table get none."""

    weight: float
    token_texts: Callable[[Sequence[int]], list[str]]

    def __call__(self, task: Task, group: Sequence[Episode]) -> Bonuses:
        if not isinstance(task.answer, Table):
            return {}
        turns = [turn for episode in group for turn in episode.orchestrator.turns if turn.subagents]
        parts = [part for turn in turns for part in turn.parts if part.subagent]
        credits = {id(part): credit_of(part, task.answer) for part in parts}
        baseline, bonuses = mean(credits.values() or [0.0]), Bonuses()
        for turn in turns:
            bonuses[id(turn)] = own = [0.0] * len(turn.sampled_ids)
            for part, span in self._spans(turn):
                assert part.subagent
                bonus = self.weight * (credits[id(part)] - baseline)
                own[span] = [bonus] * len(own[span])
                bonuses |= {id(it): [bonus] * len(it.sampled_ids) for it in part.subagent.turns}
        return bonuses

    def _spans(self, turn: Turn) -> Iterator[tuple[Call, slice]]:
        """The tokens of each assignment's item, or else of its prompt."""
        texts = self.token_texts(turn.sampled_ids)
        text, ends, at = "".join(texts), list(accumulate(map(len, texts))), 0
        for part in (part for part in turn.parts if part.subagent):
            quoted = json.dumps(part.item or part.arguments["prompt"], ensure_ascii=False)
            if (start := text.find(quoted, at)) < 0:  # a format that does not quote so
                yield part, slice(0)
            else:
                at = start + len(quoted)
                yield part, slice(bisect_right(ends, start + 1), bisect_left(ends, at - 1) + 1)
