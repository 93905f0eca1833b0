"""The command `ablate`."""

from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import Overrides, app
from parl.display.progress import interruptible, watching


@app.command()
def ablate(
    source: Annotated[str, typer.Argument(metavar="FILE.toml", help="The study's arms.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study's folder.")],
    arms: Annotated[
        list[str] | None,
        typer.Option("--arm", metavar="NAME", help="Run only this arm; may be repeated."),
    ] = None,
    overrides: Overrides = None,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at a time. They share the cores.")] = 1,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the study in --out, or start it.")
    ] = False,
) -> None:
    """Train each arm of a study with several seeds, and compare them in a table."""
    from parl.ablation.running import run_all
    from parl.ablation.study import load_study

    study = load_study(source, overrides or ())
    with interruptible(resumable=out), watching() as observe:
        run_all(study.of_arms(arms or ()), out, resume, jobs, observe)
    from parl.ablation.report import write_report

    table, path = write_report(study, out)
    typer.echo(f"{table}\n\nThe tables are in {path}")
