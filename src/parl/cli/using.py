"""The commands that need no training: `run`, `tasks` and `score`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from parl.cli.app import (
    AsJson,
    Checkpoint,
    Corpus,
    Endpoint,
    Overrides,
    ServedModel,
    app,
    echo_json,
)
from parl.display.progress import interruptible, quietly
from parl.display.text import printable, printable_lines
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.tasks.family import Task
    from parl.train.recipe import Subject

_SHOWN_TASKS = 10
_SHOWN_CHARACTERS = 200

Source = Annotated[
    str | None, typer.Option("--from", metavar="DIR|FILE.toml", help="A run folder, or settings.")
]


@app.command()
def run(
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    source: Source = None,
    endpoint: Endpoint = None,
    model: ServedModel = None,
    corpus: Corpus = None,
    context: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="For tools.context; may be repeated."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the trace.")
    ] = None,
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Answer one question with a trained run or an endpoint."""
    from parl.display.live import following
    from parl.train.answering import Answerer, check_question
    from parl.train.players import Players
    from parl.train.recipe import Subject, find_subject, load_settings, typed_overrides

    check_question(question)
    if bool(endpoint) != bool(model) or not (source or endpoint):
        raise ParlError("give --from DIR, or --endpoint URL with --model NAME")
    if trace and trace.exists():
        raise ParlError(f"{trace} already exists; choose another --trace")
    if not all("=" in pair for pair in context or ()):
        raise ParlError("--context needs name=value")
    hidden = dict(pair.split("=", 1) for pair in context or ())
    flags = {"model.endpoint": endpoint, "model.name": model, "tools.corpus": corpus}
    changes = typed_overrides(overrides or ()) | {k: str(v) for k, v in flags.items() if v}
    if source:
        subject = find_subject(source, checkpoint, changes)
    else:
        subject = Subject(load_settings(None, {"task_family": ""} | changes))
    with interruptible(), quietly(), Players.of(subject) as players:
        answerer = Answerer(subject, players)
        with following() as watch:
            result = answerer.answer(question, trace, watch, hidden)
    if as_json:
        echo_json({name: value for name, value in vars(result).items() if name != "transcript"})
        return
    counts = f"{result.critical_steps} critical steps, {result.subagents} sub-agents"
    typer.echo(f"{result.stop_reason}: {counts}. The trace is in {result.trace}", err=True)
    if result.answer:
        typer.echo(printable_lines(result.answer))
    if result.stop_reason != "answered":
        raise ParlError(f"a budget stopped the orchestrator ({result.stop_reason}); see budget.*")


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
    from parl.tasks.grading import grade
    from parl.tasks.task_files import read_responses
    from parl.train.equipment import own_score

    found, subject = _read_tasks(tasks, source, overrides)
    with quietly():
        figures = grade(found, read_responses(answers, found), own_score(subject))
    if as_json:
        echo_json(figures)
        return
    for key, value in figures.items():
        if key != "per_task":
            shown = f"{value:.4f}" if isinstance(value, float) else value
            typer.echo(printable(f"{key:<11} {shown}"))


def _read_tasks(
    name: str, source: str | None, overrides: Overrides
) -> tuple[list["Task"], "Subject"]:
    """The tasks in a file or from a function, and the settings that say how to score them."""
    from parl.runs.folder import RunFolder
    from parl.tasks.assembly import load_tasks
    from parl.train.recipe import Subject, load_settings, typed_overrides

    if source and (folder := RunFolder(Path(source))).exists:
        source = str(folder.config)
    settings = load_settings(source, typed_overrides(overrides or ()) | {"tasks.test": name})
    has_own_score = settings.tasks.score or settings.judge.endpoint
    with quietly():
        return load_tasks("tasks", settings.tasks.test, not has_own_score, {}), Subject(settings)
