"""The command `report`."""

from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import app


@app.command()
def report(
    sources: Annotated[
        list[Path], typer.Argument(metavar="DIR|TRACE...", help="Run folders, or traces.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default, beside a single source, or report.html."),
    ] = None,
) -> None:
    """Write one HTML file with the verdict, episodes and curves. Several runs are overlaid."""
    from parl.report.page import write_report
    from parl.runs.folder import RunFolder
    from parl.runs.shipped import folder_of, is_shipped

    first, *others = sources = [folder_of(str(source)) for source in sources]
    beside = RunFolder(first).report if first.is_dir() else first.with_suffix(".html")
    out = out or (Path("report.html") if others or is_shipped(first) else beside)
    write_report(sources, out)
    typer.echo(f"The report is in {out}")
