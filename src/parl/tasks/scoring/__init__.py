"""Scores for short answers and tables."""

from parl.files.text import as_text
from parl.tasks.family import Task
from parl.tasks.scoring.short import exact_match, token_f1
from parl.tasks.scoring.tables import Table, table_measures, table_score

__all__ = ["Table", "default_score", "measures", "table_score"]


def default_score(task: Task, response: str) -> float:
    """What training rewards unless it is given a score function."""
    if isinstance(task.answer, Table):
        return table_score(response, task.answer, task.question)
    return token_f1(response, [as_text(task.answer), *task.aliases])


def measures(task: Task, response: str) -> dict[str, float]:
    """The figures that benchmarks report."""
    if isinstance(task.answer, Table):
        return table_measures(response, task.answer)
    golds = [as_text(task.answer), *task.aliases]
    return {"exact_match": exact_match(response, golds), "f1": token_f1(response, golds)}
