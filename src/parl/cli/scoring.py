"""The commands `tasks` and `score`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from parl.cli.app import (
    AsJson,
    Overrides,
    Source,
    app,
    echo_json,
)
from parl.display.progress import quietly
from parl.display.text import printable

if TYPE_CHECKING:
    from parl.config.context import RunContext
    from parl.tasks.family import Task

_SHOWN_TASKS = 10
_SHOWN_CHARACTERS = 200


@app.command()
def tasks(
    file: Annotated[str, typer.Argument(metavar="FILE")],
    source: Source = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read a task file, and show what was understood."""
    from parl.tasks.scoring import Table
    from parl.tasks.task_files import as_written

    found, _ = _read_tasks(file, source, overrides)
    if as_json:
        echo_json(list(map(as_written, found)))
        return
    for task in found[:_SHOWN_TASKS]:
        answer = task.answer
        if isinstance(answer, Table):
            columns, key = ", ".join(answer.columns), ", ".join(answer.key)
            answer = f"a table of {len(answer.rows)} rows with {columns}; key: {key}"
        for line in (
            f"{task.id}: {task.question}",
            f"  → {' or '.join([str(answer), *task.aliases])}",
        ):
            typer.echo(printable(line[:_SHOWN_CHARACTERS] + "…" * (len(line) > _SHOWN_CHARACTERS)))
    kinds = Counter(task.kind for task in found)
    by_kind = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(_SHOWN_TASKS))
    typer.echo(printable(f"{len(found)} tasks" + ("" if set(kinds) == {"all"} else f": {by_kind}")))


@app.command()
def score(
    tasks: Annotated[str, typer.Option(metavar="FILE", help="Questions and gold answers.")],
    answers: Annotated[Path, typer.Option(metavar="FILE", help="An id and a response for each.")],
    source: Source = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Score answers against a task file. A task without an answer counts as wrong."""
    from parl.rollout.family import own_score
    from parl.tasks.grading import grade
    from parl.tasks.task_files import read_responses

    found, run_context = _read_tasks(tasks, source, overrides)
    with quietly():
        figures = grade(found, read_responses(answers, found), own_score(run_context))
    if as_json:
        echo_json(figures)
        return
    for key, value in figures.items():
        if key != "per_task":
            shown = f"{value:.4f}" if isinstance(value, float) else value
            typer.echo(printable(f"{key:<11} {shown}"))


def _read_tasks(
    name: str, source: str | None, overrides: Overrides
) -> tuple[list["Task"], "RunContext"]:
    """The tasks in a file or from a function, and the settings that say how to score them."""
    from parl.config.context import RunContext
    from parl.config.recipes import load_settings, typed_overrides
    from parl.runs.folder import RunFolder
    from parl.runs.shipped import folder_of
    from parl.tasks.assembly import load_tasks

    if source and (folder := RunFolder(folder_of(source))).exists:
        source = str(folder.config)
    settings = load_settings(source, typed_overrides(overrides or ()) | {"tasks.test": name})
    has_own_score = settings.tasks.score or settings.judge.endpoint
    with quietly():
        return load_tasks("tasks", settings.tasks.test, not has_own_score, {}), RunContext(settings)
