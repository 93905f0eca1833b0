"""The command `run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from parl.cells import WhyEmpty
from parl.cli.app import (
    AsJson,
    Checkpoint,
    Context,
    Corpus,
    Endpoint,
    Overrides,
    ServedModel,
    Source,
    app,
    echo_json,
    read_context,
)
from parl.display.progress import interruptible, quietly
from parl.display.text import printable_lines
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.config.context import RunContext


@app.command()
def run(
    question: Annotated[str | None, typer.Argument(metavar="[QUESTION]")] = None,
    source: Source = None,
    endpoint: Endpoint = None,
    model: ServedModel = None,
    corpus: Corpus = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the result as .csv, .xlsx or .json.")
    ] = None,
    fill: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table whose blank cells are filled in.")
    ] = None,
    sheet: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="For --fill, the sheet to fill; may be repeated."),
    ] = None,
    names: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="For --fill, the column that names the rows."),
    ] = None,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Answer every question in this file.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the answers of an earlier --fill or --questions.")
    ] = False,
    policy: Annotated[
        Literal["trained", "plain"] | None,
        typer.Option(help="Whether --fill asks the orchestrator how to read each column."),
    ] = None,
    context: Context = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the trace.")
    ] = None,
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question, a file of questions, or the blank cells of a table."""
    from parl.ask.answering import check_question
    from parl.ask.results import check_destination
    from parl.config.context import RunContext
    from parl.config.recipes import load_settings, typed_overrides

    if sum(given is not None for given in (question, fill, questions)) != 1:
        raise ParlError("give one question, --fill FILE or --questions FILE")
    if question is not None:
        check_question(question)
    elif trace or as_json or not out:
        raise ParlError("--fill and --questions need --out FILE, and take no --trace or --json")
    if policy == "plain" and not fill:
        raise ParlError("--policy plain needs --fill FILE, whose rows and columns it reads")
    if bool(endpoint) != bool(model) or not (source or endpoint):
        raise ParlError("give --from DIR, or --endpoint URL with --model NAME")
    if (sheet or names) and not fill:
        raise ParlError("--sheet and --names need --fill FILE")
    if out and question is None:
        from parl.cli import batches

        batches.check_output(out, fill, questions, resume)
    for flag, path in {"trace": trace, "out": out}.items():
        if question is not None and path and path.exists():
            raise ParlError(f"{path} already exists; choose another --{flag}")
    if out and question is not None:
        check_destination(out)
    hidden = read_context(context)
    flags = {"model.endpoint": endpoint, "model.name": model, "tools.corpus": corpus}
    changes = typed_overrides(overrides or ()) | {k: str(v) for k, v in flags.items() if v}
    if source:
        from parl.serving.finding import find_swarm

        run_context = find_swarm(source, checkpoint, changes)
    else:
        run_context = RunContext(load_settings(None, {"task_family": ""} | changes))
    if question is not None:
        _answer_one(run_context, question, hidden, trace, out, as_json)
    elif out and fill:
        batches.fill_sheet(run_context, fill, out, hidden, policy, sheet or [], names)
    elif out and questions:
        batches.answer_questions(run_context, questions, out, hidden)


def _answer_one(
    run: "RunContext",
    question: str,
    hidden: dict[str, str],
    trace: Path | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from parl.ask.answering import Answerer
    from parl.ask.batch import is_declined
    from parl.ask.results import Result
    from parl.display.live import following
    from parl.rollout.engine_pool import EnginePool

    with interruptible(), quietly(), EnginePool.of(run, only_answers=True) as engines:
        answerer = Answerer(run, engines)
        with following() as watch:
            result = answerer.answer(question, trace, watch, hidden)
    if is_declined(result) and not as_json:
        raise ParlError(result.text.removeprefix("error: "))
    if out and not is_declined(result):
        Result.of(result).write(out)
    if as_json:
        echo_json(result.fields())
        raise typer.Exit(is_declined(result))
    counts = (
        f"{result.critical_steps} critical steps, {result.subagents} sub-agents, "
        f"{result.modelled_seconds:.1f} modelled seconds"
    )
    typer.echo(f"{result.stop_reason}: {counts}. The trace is in {result.trace}", err=True)
    if text := result.text:
        typer.echo(printable_lines(text))
    if result.notice:
        typer.echo(printable_lines(result.notice), err=True)
    if result.stop_reason != "answered":
        raise ParlError(f"a budget stopped the orchestrator ({result.stop_reason}); see budget.*")
    if notes := [cell.note for cell in result.cells if cell.why_empty is WhyEmpty.UNFINISHED]:
        raise ParlError(f"a limit stopped {len(notes)} cells ({notes[0]}); see budget.*")
