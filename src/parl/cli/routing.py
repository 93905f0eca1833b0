"""The commands under `router`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import AsJson, Checkpoint, Out, Overrides, Resume, app, echo_json
from parl.display.progress import interruptible, watching

router = typer.Typer(no_args_is_help=True)
app.add_typer(router, name="router", help="Label table columns, with frozen specialists.")

Run = Annotated[Path, typer.Argument(metavar="DIR", help="A run of `parl router train`.")]
Tables = Annotated[Path, typer.Option(metavar="FILE", help="Labelled tables, as JSON Lines.")]
Device = Annotated[str, typer.Option(help="Such as cpu or cuda.")]


@router.command()
def train(
    train: Tables, val: Tables, out: Out, overrides: Overrides = None, resume: Resume = False
) -> None:
    """Train the primary, the specialists and then the gates."""
    from parl.display.annotations import show_marks
    from parl.runs.settings import read_overrides

    with interruptible(resumable=out), watching() as observe:
        from parl.router import Annotator
        from parl.router.settings import RouterSettings

        changes = read_overrides(RouterSettings, overrides or ())
        summary = Annotator.train(train, val, out, changes, resume, observe).evaluate(val)
    show_marks(summary, "The validation tables, on which the best checkpoint was chosen")
    typer.echo(f"\nLabel a table with: parl router annotate {out} TABLE")


@router.command("eval")
def evaluate(
    run: Run,
    data: Tables,
    checkpoint: Checkpoint = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Compare the gates with the primary alone, all specialists and random ones."""
    from parl.display.annotations import show_marks

    with interruptible():
        from parl.router import Annotator

        summary = Annotator.load(run, checkpoint or "best", device).evaluate(data)
    if as_json:
        echo_json(summary)
    else:
        show_marks(summary, str(data))


@router.command()
def annotate(
    run: Run,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, TSV or xlsx file.")],
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether there is one. By default, a guess."),
    ] = None,
    checkpoint: Checkpoint = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Give each column its type, and its relation to the first column."""
    from parl.display.annotations import show_annotations

    with interruptible():
        from parl.router import Annotator

        annotations = Annotator.load(run, checkpoint or "best", device).annotate(table, header)
    columns = list(map(asdict, annotations))
    if as_json:
        echo_json(columns)
    else:
        show_annotations(columns)
