"""The commands that need no training: `run`, `tasks` and `score`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import AsJson, Checkpoint, Overrides, app, echo_json
from parl.display.text import printable, printable_lines
from parl.errors import ParlError

_SHOWN_TASKS = 10
_SHOWN_CHARACTERS = 200


@app.command()
def run(
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="DIR|FILE.toml", help="A run folder, or settings."),
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An OpenAI-compatible server, such as http://HOST/v1."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model that the endpoint serves.")
    ] = None,
    corpus: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Documents to search and read.")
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
    from parl.display.progress import interruptible, quietly
    from parl.train.answering import Answerer, check_question
    from parl.train.players import Players
    from parl.train.recipe import Subject, find_subject, load_settings, typed_overrides

    check_question(question)
    if bool(endpoint) != bool(model) or not (source or endpoint):
        raise ParlError("give --from DIR, or --endpoint URL with --model NAME")
    if trace and trace.exists():
        raise ParlError(f"{trace} already exists; choose another --trace")
    flags = {"model.endpoint": endpoint, "model.name": model, "tools.corpus": corpus}
    changes = typed_overrides(overrides or ()) | {k: str(v) for k, v in flags.items() if v}
    if source:
        subject = find_subject(source, checkpoint, changes)
    else:
        subject = Subject(load_settings(None, {"task_family": ""} | changes))
    with interruptible(), quietly(), Players(subject.settings, subject.folder) as players:
        answerer = Answerer(subject, players)
        with following() as watch:
            result = answerer.answer(question, trace, watch)
    if as_json:
        echo_json({name: value for name, value in vars(result).items() if name != "transcript"})
        return
    counts = f"{result.critical_steps} critical steps, {result.subagents} sub-agents"
    typer.echo(f"{result.stop_reason}: {counts}. The trace is in {result.trace}", err=True)
    if result.answer is None:
        raise ParlError(f"the orchestrator stopped without an answer ({result.stop_reason})")
    typer.echo(printable_lines(result.answer))


@app.command()
def tasks(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    as_json: AsJson = False,
) -> None:
    """Read a task file, and show what was understood."""
    from parl.tasks.scoring import Table
    from parl.tasks.task_files import as_written, read_tasks

    found = read_tasks(file)
    if as_json:
        echo_json(list(map(as_written, found)))
        return
    for task in found[:_SHOWN_TASKS]:
        answer = task.answer
        if isinstance(answer, Table):
            columns, key = ", ".join(answer.columns), ", ".join(answer.key)
            answer = f"a table of {len(answer.rows)} rows with {columns}; key: {key}"
        for line in (f"{task.id}: {task.question}", f"  → {' or '.join([answer, *task.aliases])}"):
            typer.echo(printable(line[:_SHOWN_CHARACTERS] + "…" * (len(line) > _SHOWN_CHARACTERS)))
    kinds = Counter(task.kind for task in found)
    by_kind = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(_SHOWN_TASKS))
    typer.echo(printable(f"{len(found)} tasks" + ("" if set(kinds) == {"all"} else f": {by_kind}")))


@app.command()
def score(
    tasks: Annotated[Path, typer.Option(metavar="FILE", help="Questions and gold answers.")],
    answers: Annotated[Path, typer.Option(metavar="FILE", help="An id and a response for each.")],
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE.toml", help="Settings that name a score function."),
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Score answers against a task file. A task without an answer counts as wrong."""
    from parl.display.progress import quietly
    from parl.tasks.assembly import load_score
    from parl.tasks.grading import grade
    from parl.tasks.task_files import read_responses, read_tasks
    from parl.train.recipe import load_settings

    name = load_settings(source, overrides or ()).tasks.score
    found = read_tasks(tasks, scored=not name)
    with quietly():
        figures = grade(
            found, read_responses(answers, found), load_score(name, {}) if name else None
        )
    if as_json:
        echo_json(figures)
        return
    for key, value in figures.items():
        if key != "per_task":
            typer.echo(f"{key:<12}{value:.4f}" if isinstance(value, float) else f"{key:<12}{value}")
