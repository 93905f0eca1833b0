"""The command `run`."""

import atexit
import gc
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from parl.cli.app import (
    AsJson,
    Checkpoint,
    Corpus,
    Endpoint,
    Overrides,
    ServedModel,
    Source,
    app,
    echo_json,
)
from parl.display.progress import interruptible, quietly, watching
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
    """Answer a question, a file of questions, or the blank cells of a table."""
    # Looking for cycles among all that imports make, then and at exit, would take a second.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)

    from parl.config.context import RunContext
    from parl.config.recipes import load_settings, typed_overrides
    from parl.rollout.answering import check_question
    from parl.rollout.results import check_destination
    from parl.serving.finding import find_swarm

    if sum(it is not None for it in (question, fill, questions)) != 1:
        raise ParlError("give one question, --fill FILE or --questions FILE")
    if question is not None:
        check_question(question)
    elif trace or as_json or not out:
        raise ParlError("--fill and --questions need --out FILE, and take no --trace or --json")
    if policy == "plain" and not fill:
        raise ParlError("--policy plain needs --fill FILE, whose rows and columns it reads")
    if bool(endpoint) != bool(model) or not (source or endpoint):
        raise ParlError("give --from DIR, or --endpoint URL with --model NAME")
    if out:
        check_destination(out)
    for flag, path in {"trace": trace, "out": out}.items():
        if path and path.exists() and not (resume and _traces_of(path).is_dir()):
            raise ParlError(f"{path} already exists; choose another --{flag}")
    if not all("=" in pair for pair in context or ()):
        raise ParlError("--context needs name=value")
    hidden = dict(pair.split("=", 1) for pair in context or ())
    flags = {"model.endpoint": endpoint, "model.name": model, "tools.corpus": corpus}
    changes = typed_overrides(overrides or ()) | {k: str(v) for k, v in flags.items() if v}
    if source:
        run_context = find_swarm(source, checkpoint, changes)
    else:
        run_context = RunContext(load_settings(None, {"task_family": ""} | changes))
    if question is not None:
        _answer_one(run_context, question, hidden, trace, out, as_json)
    elif out:
        _answer_many(run_context, fill, questions, hidden, out, resume, policy)


def _answer_one(
    run: "RunContext",
    question: str,
    hidden: dict[str, str],
    trace: Path | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from parl.display.live import following
    from parl.rollout.answering import Answerer
    from parl.rollout.engine_pool import EnginePool
    from parl.rollout.results import Result

    with interruptible(), quietly(), EnginePool.of(run, only_answers=True) as engines:
        answerer = Answerer(run, engines)
        with following() as watch:
            result = answerer.answer(question, trace, watch, hidden)
    is_declined = any(it.answer and not it.table for it in result.transcript.calls)
    if is_declined and not as_json:
        raise ParlError(result.text.removeprefix("error: "))
    if out and not is_declined:
        Result.of(result).write(out)
    if as_json:
        echo_json(result.fields())
        raise typer.Exit(is_declined)
    counts = (
        f"{result.critical_steps} critical steps, {result.subagents} sub-agents, "
        f"{result.modelled_seconds:.1f} modelled seconds"
    )
    typer.echo(f"{result.stop_reason}: {counts}. The trace is in {result.trace}", err=True)
    if result.text:
        typer.echo(printable_lines(result.text))
    if result.notice:
        typer.echo(printable_lines(result.notice), err=True)
    if result.stop_reason != "answered":
        raise ParlError(f"a budget stopped the orchestrator ({result.stop_reason}); see budget.*")


def _answer_many(
    run: "RunContext",
    fill: Path | None,
    questions: Path | None,
    hidden: dict[str, str],
    out: Path,
    resume: bool,
    policy: str | None,
) -> None:
    from parl.files import atomic
    from parl.files.record import Record
    from parl.rollout.answering import Answerer
    from parl.rollout.batch import Question, answer_all
    from parl.rollout.engine_pool import EnginePool
    from parl.rollout.results import Result
    from parl.rollout.sheet import Sheet
    from parl.tasks.task_files import read_tasks

    traces = _traces_of(out)
    if any(traces.glob("*.jsonl")) and not resume:
        raise ParlError(f"{traces} has earlier answers; add --resume, or choose another --out")
    sheet = Sheet.read(fill) if fill else None
    tasks = read_tasks(questions, scored=False) if questions else []
    # On validation, the reader's plans read a sheet's columns no better than its headings do.
    policy = policy or ("plain" if sheet and run.settings.only_plans else "trained")
    parts = sheet.parts(policy == "plain" or run.settings.only_plans) if sheet else []
    plain = {part.question: part.plain_plan for part in parts} if policy == "plain" else None
    asked: list[Question] = [(part.question, hidden | part.context) for part in parts]
    for task in tasks:  # a column of the file may give a hidden parameter
        own = {name: Record(task.id, task.fields).get(name) for name in run.settings.tools.context}
        asked.append((task.question, hidden | {k: v for k, v in own.items() if v is not None}))
    with (
        interruptible(resumable=out),
        atomic.sole_writer(traces / ".lock", out),
        watching() as observe,
        EnginePool.of(run, only_answers=True) as engines,
    ):
        answers = answer_all(Answerer(run, engines, plain), asked, traces, observe)
    ids = [task.id for task in tasks]
    result = sheet.filled(parts, answers) if sheet else Result.of_questions(answers, ids)
    result.write(out)
    empty = Counter(cell.why_empty.words for cell in result.cells if cell.why_empty)
    values, marked = len(result.cells) - empty.total(), sum(it.is_marked for it in result.cells)
    typer.echo(f"{out} has {values} values, of which {marked} are unsupported.")
    if empty:
        reasons = ", ".join(f"{count} {reason}" for reason, count in empty.most_common())
        typer.echo(f"{empty.total()} cells are empty: {reasons}.")
    if stopped := sum(answer.stop_reason != "answered" for answer in answers):
        typer.echo(f"A budget stopped {stopped} of the {len(answers)} questions.")
    typer.echo(f"The traces are in {traces}")


def _traces_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.traces")
