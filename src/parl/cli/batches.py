"""`run` for a sheet to fill or a file of questions: the work, its summary and its exit status."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from parl.ask.answering import Answerer
from parl.ask.batch import Batch, Question, is_whole, why_unfinished
from parl.ask.fill.evidence import Evidence
from parl.ask.fill.records import Written
from parl.ask.results import SUFFIXES, Result, check_destination, check_unlocked, digest_of
from parl.cells import Cell, Support, WhyEmpty
from parl.config.context import RunContext
from parl.display.progress import interruptible, watching
from parl.display.text import printable_lines
from parl.errors import ParlError
from parl.files import atomic
from parl.files.record import Record
from parl.rollout.engine_pool import EnginePool
from parl.rollout.traces import make_trace_folder
from parl.tables.plan import Plan
from parl.tables.tool import FillTable
from parl.tasks.task_files import read_tasks

_NAMED = 10
_INTERRUPTED = 130


def check_output(out: Path, sheet: Path | None, questions: Path | None, resume: bool) -> None:
    traces = _traces_of(out)
    check_destination(out, (*SUFFIXES, ".tsv", ".xlsm") if sheet else SUFFIXES)
    for path in filter(None, [sheet, questions]):
        if path.exists() and out.exists() and out.samefile(path):
            raise ParlError(f"{path} is the input, which is never changed; choose another --out")
    if any(traces.glob("*.jsonl")) and not resume:
        state = "already exists" if out.exists() else f"has earlier answers in {traces}"
        raise ParlError(f"{out} {state}; add --resume, or choose another --out")
    if out.exists():
        if not (resume and traces.is_dir()):
            raise ParlError(f"{out} already exists; choose another --out")
        check_unlocked(out)


def fill_sheet(
    run: RunContext,
    sheet: Path,
    out: Path,
    hidden: dict[str, str],
    policy: str | None,
    sheets: list[str],
    names: str | None,
) -> None:
    from parl.ask.fill.choosing import Choice
    from parl.ask.fill.filling import Fill
    from parl.ask.fill.writing import check_format
    from parl.files.sheets.opening import open_book

    book = open_book(sheet)
    check_format(book, sheet, out)
    is_plain = policy == "plain" or (
        not policy and run.settings.only_plans and not run.adapted_columns
    )
    plans: dict[str, Plan] = {}
    with _batch(run, out, plans if is_plain else None) as batch:
        evidence = _evidence(run, batch, [sheet, out], hidden)
        fill = Fill(sheet, book, out, batch.traces, Choice(sheets, names), evidence)
        parts = fill.parts(is_plain or run.settings.only_plans)
        plans |= {part.question: part.plain_plan for part in parts}
        fill.ask(batch, parts, hidden)
        cells = fill.write()
    unfinished = [cell for cell in cells if cell.why_empty is WhyEmpty.UNFINISHED]
    named = [(f"{cell.row} ({cell.column})", cell.note) for cell in unfinished]
    _finish(batch, out, cells, named, f"{len(cells)} cells")


def answer_questions(run: RunContext, path: Path, out: Path, hidden: dict[str, str]) -> None:
    tasks = read_tasks(path, scored=False)
    asked: list[Question] = []
    for task in tasks:  # a column of the file may give a hidden parameter
        own = {name: Record(task.id, task.fields).get(name) for name in run.settings.tools.context}
        asked.append((task.question, hidden | {k: v for k, v in own.items() if v is not None}))
    _check_unedited(out)
    with _batch(run, out) as batch:
        answers = batch.answers(asked, _evidence(run, batch, [path, out], hidden).stamp)
        result = Result.of_questions(answers, [task.id for task in tasks])
        _check_unedited(out)
        if out.exists() or any(answer.transcript.turns for answer in answers):
            result.write(out)
            Written(copy=digest_of(out)).write(batch.traces)
    pairs = zip(tasks, answers, strict=True)
    named = [(task.id, why_unfinished(answer)) for task, answer in pairs if not is_whole(answer)]
    _finish(batch, out, result.cells, named, f"{len(tasks)} questions")


@contextmanager
def _batch(run: RunContext, out: Path, plans: Mapping[str, Plan] | None = None) -> Iterator[Batch]:
    make_trace_folder(traces := _traces_of(out))
    with (
        interruptible(resumable=out),
        atomic.sole_writer(traces / ".lock", out),
        watching() as observe,
        EnginePool.of(run, only_answers=True) as engines,
    ):
        yield Batch(Answerer(run, engines, plans), traces, observe)


def _evidence(run: RunContext, batch: Batch, own: list[Path], hidden: dict[str, str]) -> Evidence:
    tools = batch.answerer.new_swarm().tools
    collection = next((tool.collection for tool in tools if isinstance(tool, FillTable)), None)
    corpus = Path(run.settings.tools.corpus) if run.settings.tools.corpus else None
    return Evidence(collection, corpus, [*own, batch.traces], hidden)


def _check_unedited(out: Path) -> None:
    if out.exists() and Written.read(_traces_of(out)).copy not in ("", digest_of(out)):
        raise ParlError(
            f"{out} has been edited, and --questions writes it anew; rename it, then add --resume"
        )


def _finish(
    batch: Batch, out: Path, cells: Sequence[Cell], unfinished: list[tuple[str, str]], whole: str
) -> None:
    """`unfinished` has the name of each, and what stopped it."""
    read = [cell for cell in cells if cell.why_empty is not WhyEmpty.UNFINISHED]
    empty = Counter(cell.why_empty.words for cell in read if cell.why_empty)
    values = sum(cell.support is not Support.EMPTY for cell in read)
    marked = sum(cell.is_marked for cell in read)
    if out.exists():
        typer.echo(
            printable_lines(f"{out} has {values} values, of which {marked} are unsupported.")
        )
    if empty:
        reasons = ", ".join(f"{count} {reason}" for reason, count in empty.most_common())
        typer.echo(f"{empty.total()} cells are empty: {reasons}.")
    if unfinished:
        names = [name for name, _ in unfinished[:_NAMED]]
        names += [f"and {len(unfinished) - _NAMED} more"] * (len(unfinished) > _NAMED)
        typer.echo(printable_lines(f"Not finished: {'; '.join(names)}."))
    typer.echo(printable_lines(f"The traces are in {batch.traces}"))
    left = f"{len(unfinished)} of {whole} are not finished"
    if batch.is_interrupted:
        typer.echo(f"Interrupted: {left}; add --resume to ask only those.", err=True)
        raise typer.Exit(_INTERRUPTED)
    if unfinished:
        causes = batch.errors[:1] or dict.fromkeys(cause for _, cause in unfinished if cause)
        advice = "raise that limit in budget.*, and " * any("budget" in own for own in causes)
        raise ParlError(f"{left} ({', '.join(causes)}); {advice}add --resume to ask only those")


def _traces_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.traces")
