"""The commands `tasks` and `score`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from parl.cli.app import AsJson, Overrides, Source, app, echo_json
from parl.display.progress import quietly
from parl.display.text import printable
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.config.context import RunContext
    from parl.tasks.family import Task

_SHOWN_TASKS = 10
_SHOWN_CHARACTERS = 200
_TRIED_TASKS = 500
_WELL_ON_AVERAGE, _WELL, _MANY = 0.2, 0.5, 0.05


@app.command()
def tasks(
    file: Annotated[str, typer.Argument(metavar="FILE")],
    source: Source = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read a task file, and show what was understood."""
    from parl.tasks.scoring import Table, how_scored
    from parl.tasks.task_files import as_written

    found, run_context = _read_tasks(file, source, overrides)
    settings = run_context.settings
    own = "by the judge" if settings.judge.endpoint else settings.tasks.score and "by tasks.score"
    if not settings.judge.endpoint:  # which costs money, and is checked before training
        _warn_of_free_scores(found, run_context)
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
            f"  scored {own or how_scored(task)}",
        ):
            typer.echo(printable(line[:_SHOWN_CHARACTERS] + "…" * (len(line) > _SHOWN_CHARACTERS)))
    kinds = Counter(task.kind for task in found)
    by_kind = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(_SHOWN_TASKS))
    typer.echo(printable(f"{len(found)} tasks" + ("" if set(kinds) == {"all"} else f": {by_kind}")))
    if not own and len(ways := Counter(map(how_scored, found))) > 1:
        for way, count in ways.most_common():
            typer.echo(f"  {count} scored {way}")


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
    for key, value in () if as_json else figures.items():
        if key not in ("per_task", "unscored_because"):
            shown = f"{value:.4f}" if isinstance(value, float) else value
            typer.echo(printable(f"{key:<11} {shown}"))
    if cause := figures.get("unscored_because"):
        raise ParlError(f"{figures['unscored']} of the answers were not scored: {cause}")


def _warn_of_free_scores(found: list["Task"], run_context: "RunContext") -> None:
    """RL finds what scores without any work."""
    from parl.rollout.family import own_score
    from parl.tasks.grading import grade

    sample = found[:: -(-len(found) // _TRIED_TASKS)]
    lazy = {
        "repeating the question": {task.id: task.question for task in sample},
        "an empty answer": {task.id: "" for task in sample},
    }
    for name, responses in lazy.items():
        try:
            with quietly():
                figures = grade(sample, responses, own_score(run_context))
        except ParlError as error:
            typer.echo(printable(f"warning: on {name}, {error}"), err=True)
            continue
        scores = {id: own.get("score", 0.0) for id, own in figures["per_task"].items()}
        easy = [id for id, score in scores.items() if score >= _WELL]
        if figures.get("score", 0.0) >= _WELL_ON_AVERAGE or len(easy) >= _MANY * len(sample):
            typer.echo(
                printable(
                    f"warning: {name} scores {figures['score']:.2f} on average, and "
                    f"{max(scores.values()):.2f} on task {max(scores, key=scores.__getitem__)}"
                ),
                err=True,
            )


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
