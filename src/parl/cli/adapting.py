"""The command `adapt`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from parl.cli.app import AsJson, Out, Overrides, Resume, app, echo_json


@app.command()
def adapt(
    corpus: Annotated[Path, typer.Option(metavar="PATH", help="Your documents.")],
    examples: Annotated[
        Path, typer.Option(metavar="SHEET", help="A table with 12 to 24 rows filled in.")
    ],
    out: Out,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="DIR", help="An earlier run to begin from, if not builtin:reader."
        ),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workbook's sheet with the examples.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names the rows.")
    ] = None,
    overrides: Overrides = None,
    resume: Resume = False,
    as_json: AsJson = False,
) -> None:
    """Teach the orchestrator how your documents word each column, from rows that you filled in."""
    from parl.adapt import running
    from parl.ask.fill.choosing import Choice
    from parl.config.context import plan_run
    from parl.config.recipes import typed_overrides
    from parl.display.progress import interruptible, watching

    changes = {"tools.corpus": str(corpus)} | ({"model.name": source} if source else {})
    changes |= typed_overrides(overrides or ())
    run = plan_run("adapt", str(running.RECIPE), changes, out, resume)
    with interruptible(resumable=out), watching() as observe:
        outcome = running.adapt(run, examples, Choice([sheet] if sheet else [], names), observe)
    if as_json:
        echo_json(outcome)
    else:
        _show(outcome, out)


def _show(outcome: dict[str, Any], out: Path) -> None:
    from parl.adapt.outcome import POLICIES
    from parl.display.tables import plain_console, plain_table

    rows = [
        [name, *(f"{own[policy]:.2f}" for policy in POLICIES), own.get("question", "")]
        for name, own in (*outcome["columns"].items(), ("all", outcome))
    ]
    typer.echo(
        f"The share of cells that are right, in the {outcome['held_out_rows']} held-out rows:"
    )
    plain_console().print(plain_table(["column", *POLICIES, "its question"], rows))
    low, high = outcome["gain_interval"]
    typer.echo(
        f"Gain over the start: {outcome['gain']:+.2f} (95% interval {low:+.2f} to {high:+.2f})."
    )
    typer.echo(f"Each column's job and the cells that changed are in {out / 'report.html'}")
    if outcome["kept"] == "adapted":
        typer.echo(f"To use it, add --from {out} to parl run.")
    else:
        rival = "the start" if outcome["gain"] <= 0 else "the plain loop"
        typer.echo(f"It did not beat {rival}, so {out} keeps the start.")
