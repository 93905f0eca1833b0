"""Scores for short answers, final answers, answers of several parts, and tables."""

from parl.episode import Check
from parl.files.text import Spelled, as_text
from parl.tasks.family import Task
from parl.tasks.scoring.all_of import AllOf, all_of_measures, all_of_score
from parl.tasks.scoring.cells import NUMBER_IN_TEXT, uncited
from parl.tasks.scoring.final import FinalAnswer, final_score
from parl.tasks.scoring.short import exact_match, short_score, token_f1
from parl.tasks.scoring.tables import Table, table_checks, table_measures, table_score

__all__ = [
    "AllOf",
    "FinalAnswer",
    "Table",
    "checks_of",
    "default_score",
    "gold_texts",
    "how_scored",
    "measures",
    "table_score",
]


def default_score(task: Task, response: str) -> float:
    """What training rewards unless it is given a score function. Citations cost nothing."""
    response = _respelled(response, task)
    if isinstance(task.answer, Table):
        return table_score(response, task.answer, task.question)
    return max(_score(task, form) for form in uncited(response))


def _score(task: Task, response: str) -> float:
    match task.answer:
        case AllOf():
            whole = short_score(response, task.aliases) if task.aliases else 0.0
            return max(all_of_score(response, task.answer, task.question), whole)
        case FinalAnswer():
            return max(final_score(response, gold, task.question) for gold in _golds(task))
    return short_score(response, _golds(task))


def measures(task: Task, response: str) -> dict[str, float]:
    """The figures that benchmarks report."""
    response = _respelled(response, task)
    match task.answer:
        case Table():
            return table_measures(response, task.answer)
        case AllOf():
            return all_of_measures(response, task.answer)
        case FinalAnswer():
            return {"exact_match": default_score(task, response)}
    golds = _golds(task)
    return {"exact_match": exact_match(response, golds), "f1": token_f1(response, golds)}


def checks_of(task: Task, response: str | None, score: float | None) -> list[Check]:
    """An answer of one value is right if its `score` is full, whichever function gave that."""
    match gold := task.answer:
        case None | "":
            return []
        case Table():
            return table_checks(_respelled(response or "", task), gold)
        case AllOf() if len(gold.values) > 1:
            checks = []
            for number, value in enumerate(gold.values):
                name = gold.names[number : number + 1]
                # The other parts stand in the question, so that they do not count as guesses.
                part = all_of_score(response or "", AllOf([value], name), f"{task.question} {gold}")
                row = name[0] if name else f"part {number + 1}"
                checks.append(Check(row, "", value if part else None, value, bool(part)))
            return checks
    return [Check("", "", response, as_text(gold), score == 1)]


def how_scored(task: Task) -> str:
    match task.answer:
        case Table():
            return "cell by cell, with rows matched by key"
        case AllOf():
            return "by the share of the parts that are given"
        case FinalAnswer():
            return "by the final answer alone"
    return "by the words shared with " + ("any one answer" if task.aliases else "the answer")


def gold_texts(task: Task) -> list[str]:
    match task.answer:
        case Table():
            return [cell for row in task.answer.rows for cell in row.values()]
        case AllOf():
            return [*task.answer.values, *task.aliases]
    return _golds(task)


def _respelled(response: str, task: Task) -> str:
    """A number that is written as a file with decimal commas writes it is read that way too."""
    plain: dict[str, str] = {}
    for gold in gold_texts(task):
        if isinstance(gold, Spelled):
            plain.update(zip(*map(NUMBER_IN_TEXT.findall, (gold.shown, gold)), strict=False))
    return (
        NUMBER_IN_TEXT.sub(lambda match: plain.get(match[0], match[0]), response)
        if plain
        else response
    )


def _golds(task: Task) -> list[str]:
    return [as_text(task.answer), *task.aliases]
