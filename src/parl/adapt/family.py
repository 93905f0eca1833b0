"""The examples as tasks: one for each column, asked as `parl run --fill` asks it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from parl.adapt.examples import Examples
from parl.adapt.marking import Wanted
from parl.ask.fill.parts import Part
from parl.cells import Cell
from parl.episode import Episode
from parl.tables.tool import LEFT_OUT, SHEET
from parl.tasks.family import Task, TaskFamily

NEARNESS = "nearness"
_WANTED, _NOUN = "wanted", "noun"


def with_examples(family: TaskFamily, examples: Examples) -> TaskFamily:
    def tasks_of(split: str, names: list[str]) -> list[Task]:
        columns = {
            heading: {name: own[name] for name in names if name in own}
            for heading, own in examples.columns.items()
        }
        return [
            column_task(split, examples.noun, heading, cells, examples.left_out)
            for heading, cells in columns.items()
        ]

    splits = tasks_of("trained", examples.trained), tasks_of("held out", examples.held_out)
    return with_columns(family, *splits)


def column_task(
    split: str, noun: str, heading: str, cells: dict[str, str], left_out: Sequence[str] = ()
) -> Task:
    """`cells` has each row's value, by its name."""
    part = Part(noun, list(cells), [heading], for_workers=True, is_listed=True)
    fields = part.context | {LEFT_OUT: left_out, _NOUN: noun, _WANTED: list(cells.values())}
    return Task(f"{split}: {heading}", part.question, None, heading, fields=fields)


def with_columns(family: TaskFamily, trained: list[Task], held_out: list[Task]) -> TaskFamily:
    return replace(
        family,
        training_task=lambda rng, progress: rng.choice(trained),
        task_sets=[trained],
        held_out_tasks=lambda split, rng, count: held_out,
        score=_score,
        context=[SHEET, LEFT_OUT] if trained[0].fields[LEFT_OUT] else [SHEET],
    )


def noun_of(task: Task) -> str:
    return str(task.fields[_NOUN]).lower()


def wanted_of(task: Task) -> dict[str, Wanted]:
    return dict(zip(task.fields[SHEET]["rows"], map(Wanted, task.fields[_WANTED]), strict=True))


def marks_of(task: Task, episode: Episode) -> list[bool]:
    """For each row, whether its cell is right."""
    cells = cells_by_row(episode)
    return [name in cells and own.is_met_by(cells[name]) for name, own in wanted_of(task).items()]


def _score(task: Task, response: str, episode: Episode) -> dict[str, Any]:
    cells = cells_by_row(episode)
    near = [own.nearness(cells[name]) if cells else 0 for name, own in wanted_of(task).items()]
    return {"score": fmean(marks_of(task, episode)), NEARNESS: fmean(near)}


def cells_by_row(episode: Episode) -> dict[str, Cell]:
    tables = (call.table for call in episode.orchestrator.calls if call.table and not call.failed)
    return {cell.row: cell for table in tables for cell in table.cells}
