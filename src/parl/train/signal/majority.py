"""Scores without gold answers: a group's majority for each cell is the label (as in ETTRL)."""

from collections import Counter
from collections.abc import Sequence

from parl.tasks.scoring.cells import canonical
from parl.tasks.scoring.markdown import heading_key, written_table

Cells = dict[tuple[str, str], str]  # by row and column


def majority_scores(answers: Sequence[str | None]) -> list[float]:
    """Each answer's F1 against the cells that at least two agree on, and more than on any other
    value or on leaving the cell out. Episodes that gave no answer have no vote."""
    given = [_cells(answer or "") for answer in answers]
    voters, labels = list(filter(None, given)), Cells()
    for place in {place for cells in voters for place in cells}:
        (value, votes), *second = Counter(cells.get(place) for cells in voters).most_common(2)
        if value is not None and votes > max([1, *(count for _, count in second)]):
            labels[place] = value
    return [2 * len(it.items() & labels.items()) / max(len(it) + len(labels), 1) for it in given]


def _cells(answer: str) -> Cells:
    if not (table := written_table(answer)):
        return {("", ""): canonical(answer)} if answer.strip() else {}
    return {
        (canonical(key), heading_key(column)): canonical(value)
        for key, *values in reversed(table.rows)
        for column, value in zip(table.columns[1:], values, strict=True)
        if value
    }
